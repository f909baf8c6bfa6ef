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


def _is_repeated(app, what, name, member, *_):
    """`serving` and `tasks` each show classes that another page documents."""
    page = app.env.docname.rpartition('.')[2]
    lines = (
        'Recommendation',
        'ScoredItem',
        'ScoredUser',
        'AudienceMember',
        'SimilarItem',
    )
    repeated = *(('serving', line) for line in lines), ('tasks', 'SplitConfig')
    return (page, getattr(member, '__name__', name)) in repeated or None


def setup(app):
    app.connect('autodoc-skip-member', _is_repeated)
