# The versions that bertcap is tested with. On a machine with an NVIDIA driver, conda-forge's solver picks
# PyTorch's CUDA build by itself; on a cluster's login node, set CONDA_OVERRIDE_CUDA=12.9 to get it.
name: bertcap
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  # Models and data
  - pytorch=2.10
  - torchaudio=2.10
  - transformers=5.17
  - tokenizers=0.23
  - huggingface_hub=1.32
  - safetensors=0.8
  - nlpaug=1.1.11
  - numpy=2.5
  - scipy=1.18
  - pandas=3.0
  - pillow=12.3
  - pysoundfile=0.14
  - h5py=3.16
  - openpyxl=3.1
  - charset-normalizer=3.5
  # The official metrics. SPICE does not run on Java 15 or later.
  - pycocoevalcap=1.2
  - openjdk=11
  # Notebooks and the runner
  - jupyterlab=4.6
  - ipykernel=7.4
  - ipywidgets=8.1
  - papermill=2.7
  - matplotlib-base=3.11
  - nbconvert-core=7
  - jinja2=3.1
  - dask-core=2026.8
  - distributed=2026.8
  - dask-jobqueue=0.9
  - pydantic=2.14
  - pyyaml=6.0
  - rich=15.0
  - psutil=7.2
  - filelock=4.2
  # Tests and checks
  - pytest=9.1
  - pytest-xdist=3.8
  - hypothesis=6
  - ruff=0.16
  - mypy=1.20
  - types-pyyaml
  - snowballstemmer=3  # for scripts/word_endings.py
  - pip
