"""Where columns are in the brain: layouts, surfaces, atlases and neighbourhoods."""
