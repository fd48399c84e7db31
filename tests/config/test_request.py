import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mclsearch.__main__ import COMMANDS
from mclsearch.config.keys import keys_of
from mclsearch.config.options import TuneOptions
from mclsearch.config.ranges import Choice, Interval
from mclsearch.config.reading import read_arguments, shipped_spaces
from mclsearch.config.request import tune_request
from trainables.compressive.settings import CompressiveSettings
from trainables.errors import InputError


def asked(*arguments):
    return tune_request(read_arguments(arguments))


@pytest.fixture
def from_file(tmp_path):
    def read(content, *arguments):
        (file := tmp_path / "my space (é).yaml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return asked(f"space={file}", *arguments)

    return read


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("distil.weight=choice(0,1,1.0,3)", Choice(values=(0.0, 1.0, 3.0))),
        ("distil.weight=0,1e-3", Choice(values=(0.0, 0.001))),
        ("distil.weight=tag(log, interval(0.1,10))", Interval(low=0.1, high=10.0, log=True)),
        ("distil.epochs=interval(2,9)", Interval(low=2, high=9, log=False)),
        ("self_label.confidence=range(0.7,0.95,0.1)", Choice(values=(0.7, 0.8, 0.9))),
        ("self_label.confidence=range(0.7,1.0,0.1)", Choice(values=(0.7, 0.8, 0.9))),
        ("teacher.capacity=choice(P,P*,pstar)", Choice(values=("P", "Pstar"))),
        ("measurement=choice(6×6×1,[3,3,1],'2X2X1',5%)", Choice(values=("6x6x1", "3x3x1", "2x2x1", "5%"))),
        ("method=mcl,mclwp", Choice(values=("mcl", "mclwp"))),
        ("sensing.transfer=choice(no,true)", Choice(values=(False, True))),
    ],
)
def test_ranges_follow_hydras_grammar(argument, expected):
    assert asked(argument).ranges == {argument.partition("=")[0]: expected}


def test_a_keys_type_decides_whether_its_text_is_parsed():
    request = asked("data=~/é (1)=,x", "name=2024_01", "measurement=6,6,1", "timeout=1.5h", "dataset.size=[8,6]")
    assert (request.options.data, request.options.name, request.options.timeout) == ("~/é (1)=,x", "2024_01", 5400)
    assert (request.fixed, request.options.dataset.size) == ({"measurement": "6x6x1"}, "8x6")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("distill.weight=1", "Did you mean distil.weight"),
        ("capacity=P", "Did you mean teacher.capacity"),
        ("teacher=P", "group of keys"),
        ("candidates", "not key=value"),
        ("candidates=0", "greater than or equal to 1"),
        ("distil.weight=nan", "finite"),
        ("distil.weight=false", "number"),
        ("distil.weight=choice(0,true)", "number"),
        ("distil.weight=choice(1,-1)", "greater than or equal to 0"),
        ("distil.weight=interval(10,0.1)", "below its second"),
        ("distil.weight=tag(lgo,interval(1,2))", "only tag is log"),
        ("distil.weight=tag(log,interval(0,2))", "above 0"),
        ("distil.weight=range(3,1)", "holds no value"),
        ("distil.weight=range(0,1,1e-9)", "over 10,000"),
        ("distil.weight=choice(1,", "cannot be read"),
        ("distil.weight=[0.1,10]", "list"),
        ("self_label.confidence=1.5", "less than or equal to 1"),
        ("self_label.confidence=0", "greater than 0"),
        ("teacher.capacity=Q", "'P' or 'Pstar'"),
        ("measurement=0x3x1", "positive sides"),
        ("method=mclwq", "unknown"),
        ("seed=choice(0,1)", "cannot be searched"),
        ("name=../up", "names a folder"),
        ("space=teacher", "teacher_capacity"),
    ],
)
def test_a_mistake_is_named(argument, message):
    with pytest.raises(InputError, match=message):
        asked(argument)


PIECES = (
    "choice( range( interval( tag( log int( sort( ) ) , , [ ] { } : ' \" ${ 0 1 -1 .5 1e400 nan true null P 3x3 % ×"
)


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(keys_of(CompressiveSettings).keys() - {"method"} | keys_of(TuneOptions).keys())),
    st.text(max_size=20) | st.lists(st.sampled_from(PIECES.split()), max_size=9).map("".join),
)
def test_any_override_gives_settings_or_a_clear_error(name, text):
    try:
        request = asked(f"{name}={text}")
    except InputError as error:
        assert name in str(error)
    else:
        for key, values in request.ranges.items():
            for value in values.examples[:3]:
                assert isinstance(request.settings({key: value}), CompressiveSettings)


def test_precedence_is_defaults_recipe_file_command_line(from_file):
    request = from_file(
        "recipe: paper\ndistil: {rate: 0.5, batch: 8, weight: 'choice(1,2)'}\n", "distil.batch=16", "distil.weight=3"
    )
    distil = request.settings({}).distil
    assert (distil.untaught_start, distil.epochs, distil.rate, distil.batch, distil.weight) == (
        "teacher",
        160,
        0.5,
        16,
        3,
    )
    assert not request.ranges


def test_epochs_sets_every_stage_but_t_unless_a_stage_is_given_beside_it(from_file):
    chosen = from_file("distil.epochs: 50\n", "epochs=1", "teacher.epochs=2").settings({})
    assert (chosen.classifier.epochs, chosen.distil.epochs, chosen.teacher.epochs) == (1, 1, 2)
    assert chosen.self_label.round_epochs == CompressiveSettings().self_label.round_epochs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(from_file, encoding):
    text = "---\r\n# λ\r\ndistil:\r\n  rate: 1e-3  \r\nreuse: no\r\nname: no\r\nmeasurement: [6, 6, 1]\r\ntimeout:\r\n"
    request = from_file(text.encode(encoding))
    assert request.fixed == {"distil.rate": 0.001, "measurement": "6x6x1"}
    assert (request.options.reuse, request.options.name, request.options.timeout) == (False, "no", None)


def test_letter_case_of_words_and_pasted_spaces_do_not_matter(from_file):
    request = from_file("recipe:\xa0FAST\nmethod: MCLwP\nteacher:\n\xa0\xa0capacity: choice(p,\xa0PSTAR)\n")
    assert (request.options.recipe, request.fixed) == ("fast", {"method": "mclwp"})
    assert request.ranges == {"teacher.capacity": Choice(values=("P", "Pstar"))}


def test_anchors_and_merges_work(from_file):
    request = from_file("sensing: &both {rate: 0.5, epochs: 2}\nsynthesis:\n  <<: *both\n  epochs: 3\n")
    assert request.fixed == {"sensing.rate": 0.5, "sensing.epochs": 2, "synthesis.rate": 0.5, "synthesis.epochs": 3}


def test_data_beside_a_space_file_is_found_from_any_folder(from_file, tmp_path):
    (tmp_path / "pictures").mkdir()
    assert from_file("data: pictures\n").options.data == str(tmp_path / "pictures")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("distil:\n  weight: 1\ndistil.weight: 2\n", "line 3: distil.weight is given twice"),
        ("seed: 1\nseed: 1\n", "line 2: seed is given twice"),
        ("seed: 1\ndistil:\n  wieght: 1\n", "line 3: Unknown key"),
        ("distil:\n\tweight: 1\n", "line 2 is not valid YAML"),
        ("distil:\n  weight: 0,5\n", "line 2.*decimal or two choices"),
        ("distil:\n  weight: [0.1, 10]\n", "line 2.*choices or bounds"),
        ("seed:1\n", "space after the colon"),
        ("", "holds no keys"),
        ("recipe:\n", "recipe has no value"),
        ("format: 2\n", "Upgrade"),
        ("a: &a\n  b: *a\n", "nested over"),
        ("[" * 5000, "nested over"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
        (b"# caf\xe9\nseed: 1\n", "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_named_with_its_line(from_file, content, message):
    with pytest.raises(InputError, match=message):
        from_file(content)


@pytest.mark.parametrize("space", shipped_spaces())
def test_each_shipped_space_suits_a_small_data_set(prepare, three_domains, space):
    needs = {
        "measurement": ["measurement=choice(1%,10%)"],
        "lifelong": ["method=lkd", three_domains],
        "lifelong_baselines": ["method=choice(lkd,lgm,lts,be_stu,limix_stu)", three_domains],
        "joint": [three_domains],
    }
    assert prepare(f"space={space}", *needs.get(space, []))[0].checked().ranges


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_no_heavy_library(name):
    script = (
        f"import sys, mclsearch.{name} as c; c.main(['--help']); print(set(sys.modules) & {{'torch', 'ray', 'mlflow'}})"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert f"mclsearch.{name} key=value" in output
    assert output.endswith("set()\n")


def test_a_home_folder_that_does_not_exist_is_named():
    with pytest.raises(InputError, match="nobody's home"):
        tune_request({"out": "~results"})
