"""Serves a tagger over HTTP, to this machine alone. Run it as `python http_endpoint.py CHECKPOINT [PORT]`.

curl localhost:8000/entities --json '{"texts": ["Ada Lovelace left London."]}'
"""

import json
import sys
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, HTTPException, Response

import ner

MOST_CHARACTERS = 1_000_000  # in one request

tagger = ner.load(sys.argv[1])
app = FastAPI(openapi_url=None)


# FastAPI runs a plain `def` in a pool of threads, which may share one tagger.
@app.post("/entities")
def entities(texts: Annotated[list[str], Body(embed=True)]) -> Response:
    if sum(map(len, texts)) > MOST_CHARACTERS:
        raise HTTPException(413, f"send at most {MOST_CHARACTERS:,} characters at a time")
    # FastAPI's own encoder fails on half an emoji, which JavaScript leaves when it cuts a text.
    return Response(json.dumps(tagger.predict(texts)), media_type="application/json")


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]) if len(sys.argv) > 2 else 8000)
