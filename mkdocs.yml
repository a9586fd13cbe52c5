# `mkdocs serve` shows the manual, and `mkdocs build --strict` writes it to site/.
site_name: trifocal
site_description: Novel views, heart rate from video, and dataset distillation, on PyTorch Lightning
use_directory_urls: false # The built pages also open straight from the disk.

theme:
  name: material
  font: false # The site fetches nothing from other hosts.
  icon: {logo: material/camera-iris}
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.sections, navigation.tabs]
extra_css: [manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # Reads the source, so a build imports no PyTorch.
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/fsm.md
      - tutorials/rppg.md
      - tutorials/distill.md
  - Recipes:
      - Training:
          - recipes/fine-tuning.md
          - recipes/resuming.md
          - recipes/ablation.md
          - recipes/cluster.md
          - recipes/own-trainer.md
          - recipes/import-checkpoint.md
      - Extending:
          - recipes/lacet-layer.md
          - recipes/add-decoder.md
          - recipes/add-representation.md
          - recipes/add-backbone.md
          - recipes/add-distillation-method.md
          - recipes/add-task.md
  - Methods:
      - Novel views:
          - methods/fsm.md
          - methods/guided-decoder.md
          - methods/ray-table.md
          - methods/two-layers.md
          - methods/gaussians.md
          - methods/cameras.md
      - Heart rate:
          - methods/canonicalphys.md
          - methods/beamformer.md
          - methods/heart-rate.md
      - Distillation:
          - methods/mdm.md
  - Architecture: architecture.md
  - Reference:
      - Commands:
          - commands/fsm.md
          - commands/rppg.md
          - commands/distill.md
          - commands/fit.md
      - Formats:
          - captures.md
          - pulse-data.md
          - caption-data.md
          - files.md
      - limits.md
      - weights.md
      - benchmarks.md
  - API:
      - api/index.md
      - api/fsm.md
      - api/rppg.md
      - api/distill.md
      - api/vision.md
      - api/extension-points.md
  - Citations: credits.md
