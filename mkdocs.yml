site_name: domainshift
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Using it: [first-steps.md, conventions.md, measuring.md, bounds.md, automatic.md, choosing.md, comparing.md, conformal.md, plots.md, own-step.md]
  - In use: [estimating.md, monitoring.md]
  - Methods:
      - mda.md
      - msda-and-coral.md
      - harmonising.md
      - scl.md
      - harmony.md
      - subspaces.md
      - transport.md
      - weighting.md
      - feature-sharing.md
      - constrained-bayes.md
      - neural.md
  - Scale: [large-data.md, performance.md]
  - Reference: [api.md, primitives.md, datasets.md, migrating.md]
