"""Random logs with awkward ids come back as they were written, in every form."""

import bz2
import csv
import gzip
import io
import json
import random
from pathlib import Path

import pandas as pd
import pytest
from logs import pairs

from torch_geometric_gcl.data import read_interactions

AWKWARD = [
    *('007', '7', '7.0', '1e3', '-0', '9007199254740993', 'NA', 'null', 'nan', 'true'),
    *(
        'Zoë',
        '日本',
        '🙂',
        "it's",
        'a"b',
        '"q"',
        '"',
        'a,b',
        'a;b',
        'a|b',
        'a\tb',
        'a b',
    ),
    *(
        'a\nb',
        '#x',
        '=1+1',
        '\\N',
        'a\\',
        '[1]',
        '{}',
        '2024-01-01',
        'a:1',
        '%s',
        'user',
    ),
]


def delimited(rows, between, rng, header=True):
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    end = rng.choice(['\n', '\r\n'])
    writer = csv.writer(text, delimiter=between, quoting=quoting, lineterminator=end)
    writer.writerows([['Item ID', 'note', 'user_id']] * header)
    writer.writerows((item, rng.choice(['', *AWKWARD]), user) for user, item in rows)
    return text.getvalue()


def written(form, rows, rng):
    """The source, and the options that it needs."""
    frame, options = pd.DataFrame(rows, columns=['user', 'item']), {}
    records = frame.to_dict('records')
    if form == 'frame':
        return frame.astype(rng.choice(['object', 'string', 'category'])), options
    if form == 'parquet':
        frame.to_parquet('log.parquet')
        return 'log.parquet', options
    if form == 'parts':
        Path('parts').mkdir(exist_ok=True)
        frame[:3].to_parquet('parts/0.parquet')
        frame[3:].to_parquet('parts/1.parquet')
        return 'parts', options
    name = f'log.{form}'
    if form == 'json':
        text = json.dumps(records, indent=1)
    elif form == 'jsonl':
        text = '\n'.join(json.dumps(x, ensure_ascii=False) for x in records)
    elif form == 'adjacency':
        text, options = '\n'.join(map(' '.join, rows)), {'format': 'adjacency'}
    elif form == 'movielens':
        text, options = ''.join(f'{u}::{i}::5::1\n' for u, i in rows), {'format': form}
    elif form == 'headerless':
        text = delimited([('u', 'i'), *rows], rng.choice(',;\t'), rng, header=False)
        options, rows[:0] = {'columns': 'item,_,user'}, [('u', 'i')]
    else:
        text = delimited(rows, '\t' if form == 'tsv' else rng.choice(',;|\t'), rng)
    options['encoding'] = rng.choice(['utf-8-sig', 'utf-16'])
    suffix, pack = rng.choice(
        [('', bytes), ('.gz', gzip.compress), ('.bz2', bz2.compress)]
    )
    Path(name + suffix).write_bytes(pack(text.encode(options['encoding'])))
    return name + suffix, options


@pytest.mark.parametrize(
    'form',
    [
        *('csv', 'tsv', 'txt', 'inter', 'headerless', 'adjacency', 'movielens'),
        *('json', 'jsonl', 'parquet', 'parts', 'frame'),
    ],
)
def test_the_same_pairs_come_back(form):
    ids = AWKWARD
    if form in ('adjacency', 'movielens'):  # They have no way to quote.
        ids = [x for x in ids if len(x.split()) == 1 and '"' not in x]
    for seed in range(10):
        rng = random.Random(seed)
        rows = [
            (rng.choice(ids), rng.choice(ids[:-1])) for _ in range(rng.randint(4, 30))
        ]
        source, options = written(form, rows, rng)
        assert pairs(read_interactions(source, **options)) == rows, seed
