import math
import random

import pytest

from pytest_compiletime.commands.bisect import search


def searched(answers):
    asked = []

    def is_bad(position):
        asked.append(position)
        return answers[position]

    return search(len(answers), is_bad), asked


@pytest.mark.parametrize("commits", [1, 2, 3, 50, 64, 65])
def test_every_culprit_is_found_in_the_least_number_of_steps(commits):
    for culprit in range(1, commits + 1):
        bounds, asked = searched([position >= culprit for position in range(commits + 1)])
        assert bounds == (culprit - 1, culprit)
        assert len(asked) <= math.ceil(math.log2(commits))


def test_whatever_the_answers_it_ends_between_a_good_and_a_bad_commit_with_only_skips_between():
    generator = random.Random(1)
    for _ in range(2000):
        length = generator.randint(2, 80)
        culprit = generator.randrange(1, length)
        skip_rate, flip_rate = generator.choice([0, 0.2, 0.9]), generator.choice([0, 0, 0.3])
        answers = [position >= culprit for position in range(length)]
        for position in range(1, length - 1):
            if generator.random() < skip_rate:
                answers[position] = None
            elif generator.random() < flip_rate:
                answers[position] = not answers[position]

        (good, bad), asked = searched(answers)
        assert answers[good] is False
        assert answers[bad] is True
        assert set(answers[good + 1 : bad]) <= {None}
        assert len(set(asked)) == len(asked)
        assert not {0, length - 1} & set(asked)
        if not flip_rate:
            assert good < culprit <= bad


def test_a_row_of_broken_commits_is_not_walked_through():
    answers = [position >= 90 for position in range(101)]
    answers[30:70] = [None] * 40
    bounds, asked = searched(answers)
    assert bounds == (89, 90)
    assert len(asked) <= 9
