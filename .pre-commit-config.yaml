# The tools come from the active environment: pip install -r .ci/requirements.txt
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: ruff format --check
        language: system
        types_or: [python, pyi]
      - id: clang-format
        name: clang-format
        entry: clang-format --dry-run --Werror
        language: system
        types: [c++]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^python/
        pass_filenames: false
      - id: imports
        name: imports point one way
        entry: env PYTHONPATH=python lint-imports --no-cache
        language: system
        files: ^python/
        pass_filenames: false
