from torch_geometric_gcl import __version__

project, release = 'torch_geometric_gcl', __version__
extensions = [
    'myst_parser',
    'sphinx.ext.autodoc',
    'sphinx.ext.autosummary',
    'sphinx.ext.napoleon',
]
templates_path = ['templates']
exclude_patterns = ['_build', 'templates']
html_theme, html_show_copyright = 'furo', False
myst_heading_anchors = 3

autodoc_inherit_docstrings = False
autodoc_member_order = 'bysource'
autodoc_typehints = 'none'
napoleon_custom_sections = ['Shapes']
napoleon_use_ivar = True


def _is_repeated(app, what, name, *_):
    """`serving` exports a class that the package's own page documents."""
    return (name == 'Recommendation' and app.env.docname.endswith('.serving')) or None


def setup(app):
    app.connect('autodoc-skip-member', _is_repeated)
