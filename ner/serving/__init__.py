"""Tagging new text: reading it, batch jobs, the outputs, and exports to ONNX Runtime."""
