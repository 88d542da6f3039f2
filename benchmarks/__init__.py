"""ner-lab beside transformers and seqeval. Run `python -m benchmarks --help` from the repository's root."""

import ner  # noqa: F401  (it turns off the telemetry of ONNX Runtime, before a peer can import that)
