"""A table of figures in Markdown, LaTeX or HTML, in which a user's text stays text."""

import re
from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

from torch_geometric_gcl._utils.terminal import visible

LATEX = {
    '\\': r'\textbackslash{}',
    '~': r'\textasciitilde{}',
    '^': r'\textasciicircum{}',
    '<': r'\textless{}',
    '>': r'\textgreater{}',
    '|': r'\textbar{}',
    '±': r'$\pm$',
    '†': r'$^\dagger$',
    '★': r'$\star$',
    '[': '{[}',
    '*': '{*}',
    **{character: '\\' + character for character in '&%$#_{}'},
}
MARK, CHOSEN = '†', '★'


class Cell(NamedTuple):
    """Its `rank` is 1 for the best figure of a column, and 2 for the next."""

    text: str
    spread: str = ''
    rank: int = 0
    is_marked: bool = False


Title = tuple[str, str]  # That of a group of columns, or '', and the column's own.
Rows = Sequence[Sequence[Cell]]


def markdown(head: Sequence[Title], body: Rows, caption: str) -> str:
    def spelled(cell: Cell) -> str:
        form = {1: '**{}**', 2: '<u>{}</u>'}.get(cell.rank, '{}')
        text = form.format(_markdown(cell.text)) + MARK * cell.is_marked
        return f'{text} ± {cell.spread}' if cell.spread else text

    titles = [_markdown(' '.join(title)) for title in head]
    rows = titles, ['---'] * len(head), *(map(spelled, row) for row in body)
    lines = [f'| {" | ".join(row)} |' for row in rows]
    return '\n'.join([*lines, '', _markdown(caption), ''])


def latex(head: Sequence[Title], body: Rows, caption: str) -> str:
    def spelled(cell: Cell) -> str:
        form = {1: r'\textbf{{{}}}', 2: r'\underline{{{}}}'}.get(cell.rank, '{}')
        rest = MARK * cell.is_marked + f' ± {cell.spread}' * bool(cell.spread)
        return form.format(_latex(cell.text)) + ''.join(LATEX.get(x, x) for x in rest)

    lines = [
        rf'\begin{{table}}\centering\caption{{{_latex(caption)}}}',
        rf'\begin{{tabular}}{{l{"r" * (len(head) - 1)}}}\toprule',
    ]
    if any(group for group, _ in head):
        cells, rules, end = [], [], 0
        for group, own in groupby(group for group, _ in head):
            start, end = end + 1, end + len([*own])
            cells.append(rf'\multicolumn{{{end - start + 1}}}{{c}}{{{_latex(group)}}}')
            rules += [rf'\cmidrule(lr){{{start}-{end}}}'] * bool(group)
        lines.append(' & '.join(cells) + r' \\ ' + ''.join(rules))
    lines.append(' & '.join(_latex(title) for _, title in head) + r' \\ \midrule')
    lines += (' & '.join(map(spelled, row)) + r' \\' for row in body)
    return '\n'.join([*lines, r'\bottomrule\end{tabular}\end{table}', ''])


def html(head: Sequence[Title], body: Rows, caption: str) -> str:
    def spelled(cell: Cell) -> str:
        form = {1: '<b>{}</b>', 2: '<u>{}</u>'}.get(cell.rank, '{}')
        text = form.format(_html(cell.text)) + MARK * cell.is_marked
        return f'<td>{text} ± {cell.spread}</td>' if cell.spread else f'<td>{text}</td>'

    titles = (f'<th>{_html(" ".join(title))}</th>' for title in head)
    rows = (
        f'<tr>{"".join(row)}</tr>' for row in (titles, *(map(spelled, x) for x in body))
    )
    return '\n'.join(['<table>', *rows, '</table>', f'<p>{_html(caption)}</p>', ''])


def _html(text: str) -> str:
    """A notebook would take what stands between two dollars for a formula."""
    return escape(_one_line(text)).replace('$', '<span>$</span>')


def _latex(text: str) -> str:
    return ''.join(LATEX.get(character, character) for character in _one_line(text))


def _markdown(text: str) -> str:
    return re.sub(r'([\\`*_\[\]<>|&$~])', r'\\\1', _one_line(text))


def _one_line(text: str) -> str:
    return visible(' '.join(text.split()))
