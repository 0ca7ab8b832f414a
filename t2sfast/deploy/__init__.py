"""Run exported models on ONNX Runtime. These classes need onnxruntime, NumPy and tokenizers, not PyTorch."""

try:
    from t2sfast.deploy.forecaster import OnnxForecaster
    from t2sfast.deploy.generator import OnnxGenerator
except ModuleNotFoundError as error:
    raise ImportError(f"ONNX needs {error.name}: install it, or t2sfast's `onnx` or `onnx-gpu` extra") from error

__all__ = ["OnnxForecaster", "OnnxGenerator"]
