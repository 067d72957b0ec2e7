site_name: domainshift
theme:
  name: material
  font: false # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.top]
  palette:
    primary: indigo
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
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
  - Home: index.md
  - Jobs:
      - jobs/new-hospital.md
      - jobs/deployed-model.md
      - jobs/multi-site-scans.md
      - jobs/text-and-embeddings.md
      - jobs/regression.md
      - jobs/millions-of-rows.md
  - Guides:
      - conventions.md
      - measuring.md
      - estimating.md
      - monitoring.md
      - automatic.md
      - choosing.md
      - comparing.md
      - conformal.md
      - plots.md
      - large-data.md
      - own-step.md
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
  - Reference: [api.md, performance.md, bounds.md, primitives.md, datasets.md, migrating.md]
