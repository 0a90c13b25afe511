"""Maps the top-level folders into the one `deepsift` namespace."""

from pathlib import Path

from setuptools import find_packages, setup

FOLDERS = ["pipelines", "serving", "training", "transforms"]
DASK = ["dask[distributed]>=2024.4.2"]
TRAIN = [
    "diffusers>=0.36",
    "piper-tts~=1.8",
    "pyworld~=0.3.5",
    "setuptools<81",
    "transformers~=5.27",
]  # pyworld imports pkg_resources

setup(
    name="deepsift",
    version="0.3.1",
    description="Scans uploaded video, audio and pictures for deepfakes and wholly generated media",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    license_files=["LICENSE", "NOTICE"],
    python_requires=">=3.11",
    package_dir={f"deepsift.{folder}": folder for folder in FOLDERS},
    packages=[f"deepsift.{package}" for package in find_packages(include=[f"{f}*" for f in FOLDERS])],
    package_data={
        "": ["py.typed"],
        "deepsift.serving": ["assets/*", "starter/*"],
        "deepsift.transforms.results": ["sql/*"],
        "deepsift.pipelines.report": ["*.html", "*.css", "*.js"],
        "deepsift.pipelines.review": ["*.html", "static/*"],
    },
    entry_points={"console_scripts": ["deepsift = deepsift.pipelines.cli:main"]},
    install_requires=[
        "aiohttp>=3.12",
        # Held to one release: the local runners are extended through names that Beam does not promise.
        "apache-beam[gcp]~=2.79.0",
        "av~=18.1",
        "botocore",  # s3fs sets its version
        "c2pa-python~=0.38",
        "cachetools>=5",
        "certifi",
        "duckdb>=2",
        "facenet-pytorch==2.5.3",  # 2.6 pins torch<2.3 and numpy<2
        "fastapi~=0.170",
        "filelock>=3.13",
        "filetype~=1.2",
        "flask~=3.1",
        "gcsfs>=2026.12",
        "huggingface-hub>=1",
        "imagecodecs>=2026.3",
        "jinja2~=3.1",
        "joblib>=1.4",
        "matplotlib>=3.9",
        "msgspec~=0.22",
        "numpy>=2",
        "onnx~=1.24",
        "onnxruntime~=1.32",
        "opencv-python-headless>=5,<6",
        "pebble~=5.2",
        "pillow>=13",  # mends an overflow in the JPEG decoder
        "pillow-heif>=1.9",  # with a libheif that is past CVE-2026-84383
        "platformdirs>=4",
        "pocketsphinx~=5.1",
        "prometheus-client>=0.21",
        "psutil>=6",
        "pyarrow>=26",
        "pydantic>=2",
        "requests>=2.32",
        "s3fs>=2026.9",
        "safetensors>=0.4",
        "scikit-learn~=1.9",
        "scipy>=1.14",
        "silero-vad~=6.3.0",
        "standardwebhooks>=1.4",
        "starlette>=1",
        "tenacity>=8.3",
        "timm~=1.0",
        "torch~=2.14.0",
        "torchaudio~=2.11.0",
        "tqdm>=4.66",
        "tritonclient[grpc]~=2.75.0",  # 2.76 needs a protobuf that Beam refuses
        "urllib3>=2",
        "uvicorn~=0.58",
        "waitress>=3.0.2",
        "yarl>=1.17",
    ],
    extras_require={
        "dask": DASK,
        "train": TRAIN,
        "dev": [
            *DASK,
            *TRAIN,
            "flask-cors",  # with Flask, for the server of moto
            "hypothesis",
            "kubernetes-validate",
            "moto[s3,events]",
            "mypy~=2.5",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff~=0.17.0",
            "sqlglot",
            "types-waitress",
        ],
    },
)
