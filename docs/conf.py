project = html_title = "lossmith"
extensions = ["myst_parser"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
smartquotes = False  # it would curl the quotes of option values, and join the dashes of flags
