import random
import re

import numpy as np
import pytest

from bayes_ppl.errors import InputError
from bayes_ppl.networks.formats.files import parse_contents
from tests.networks.formats.samples import ALL

INSERTS = [*(bytes([byte]) for byte in b'(){}[]<>;,|"\\%&=\n\0\xff '), b"/*", b"//", b"-1", b"1e999", b"nan"]


def damaged(content, rng):
    tokens = re.findall(rb"[\w.]+|.", content, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        start, other = rng.randrange(len(tokens) + 1), rng.randrange(len(tokens) + 1)
        length = rng.choice([0, 1, 1, 1, 3, 20])
        tokens[start : start + length] = rng.choice(
            [[], [rng.choice(INSERTS)], tokens[other : other + 1], tokens[other : other + length]]
        )
    return b"".join(tokens)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("program", ALL)
def test_a_damaged_file_gives_a_network_or_a_clear_error(program):
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        try:
            nodes = parse_contents(damaged(ALL[program].encode(), rng)).nodes
        except InputError as error:
            assert re.search(r"line \d+|encoding|cycle", str(error))
            refused += 1
        else:
            assert all(np.allclose(node.table.sum(axis=-1), 1) for node in nodes.values())
    assert 500 < refused < 1500


@pytest.mark.parametrize("program", ALL)
def test_a_cut_file_is_never_read_as_other_probabilities(program):
    content = ALL[program].encode()
    whole = parse_contents(content).nodes
    for length in range(len(content)):
        try:
            nodes = parse_contents(content[:length]).nodes
        except InputError:
            continue
        assert {name: node.table.tolist() for name, node in nodes.items()} == {
            name: node.table.tolist() for name, node in whole.items()
        }
