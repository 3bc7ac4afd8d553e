"""The steps that add results to a run. `backbones` and `features` load Keras; `fusions` does not."""
