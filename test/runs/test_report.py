from html.parser import HTMLParser

import pytest
from helpers import small_demo, train, write_log

import torch_geometric_gcl as gcl


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], []
        self.feed(path.read_text('utf-8'))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for key, value in attrs if key in ('src', 'href')]

    def handle_data(self, data):
        self.text.append(data)


def test_a_report_is_whole_and_ids_stay_text():
    name = '<script>alert(1)<script>'
    write_log(f'{name}.csv')
    with open(f'{name}.csv', 'a') as file:
        file.write(f'{name},sku-1\n')
    run = train(data=f'{name}.csv', embedding_dim=8)
    page = Page(gcl.report(run.path))
    assert 'script' not in page.tags and f'XSimGCL on {name}' in page.text
    assert len(page.links) == 3
    assert all(link.startswith('data:image/') for link in page.links)
    figures = run.metrics['test']['ndcg@20'], run.baseline['test']['ndcg@20']
    for figure in (*figures, run.measures()['uniformity'], run.measures()['mad']):
        assert f'{figure:.4f}' in ' '.join(page.text)


@pytest.mark.parametrize('name', ['ItemKNN', 'UserItemBias', 'SASRec', 'MCCLK'])
def test_other_tasks_have_a_report(name):
    data = small_demo(name)
    run = train(name, data, epochs=1)
    text = ' '.join(Page(gcl.report(run)).text)
    assert f'{run.metrics["test"][run.task.monitor]:.4f}' in text
