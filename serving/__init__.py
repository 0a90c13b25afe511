"""Networks, model bundles and the back ends that run them.

Importing this package switches off the telemetry of ONNX Runtime and of Hugging Face's client, in this process
and in those that it starts. Each library reads its switch once, as it loads.
"""

import os
import sys
import warnings

if "onnxruntime" in sys.modules and not os.environ.get("ORT_DISABLE_TELEMETRY"):
    warnings.warn(
        "onnxruntime was imported before deepsift, so it may report its start to Microsoft; "
        "set ORT_DISABLE_TELEMETRY=1 in this program's environment",
        stacklevel=2,
    )
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
