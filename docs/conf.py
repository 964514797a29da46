project = "pymc-bridge"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
html_theme = "alabaster"
html_theme_options = {"page_width": "1100px"}
