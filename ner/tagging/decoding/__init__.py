"""Turns a head's scores into entities. All of this is NumPy, so that an export decodes just as its original."""

from ner.tagging.decoding.decoder import Decoder
from ner.tagging.decoding.spans import SpanDecoder
from ner.tagging.decoding.tags import CrfDecoder, SoftmaxDecoder

# By the value of `tagging.head`. A head needs a line here only if it is to be exported.
DECODERS: dict[str, type[Decoder]] = {"softmax": SoftmaxDecoder, "crf": CrfDecoder, "spans": SpanDecoder}
