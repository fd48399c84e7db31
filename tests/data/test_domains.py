import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mclsearch.config.reading import read_arguments
from mclsearch.config.request import tune_request
from mclsearch.inputs import own_config
from mclsearch.source import read_source
from trainables.data.domain_list import Domain, domains_in, domains_text
from trainables.data.domains import transformed
from trainables.errors import InputError


@pytest.fixture
def merged(tmp_path):
    def merged(domains, *keys):
        given = read_arguments(["space=lifelong", f"domains={domains}", f"out={tmp_path / 'out'}", *keys])
        return read_source(tune_request(given).options)

    return merged


@pytest.mark.parametrize(
    "written",
    ["a,C:\\b c:invert:rotate-30", "[a, C:\\b c:Invert : rotate-30]", ["a", "C:\\b c:invert:rotate-30"]],
)
def test_spellings_of_a_list(written):
    assert domains_in(written) == [Domain("a", ()), Domain("C:\\b c", ("invert", "rotate-30"))]


def test_a_comma_in_a_path_survives():
    assert domains_in(domains_text(["a,b:mirror", "c"])) == [Domain("a,b", ("mirror",)), Domain("c", ())]


@given(st.text(max_size=30))
def test_any_text_is_a_list_or_a_clear_error(text):
    try:
        assert tune_request({"space": "lifelong", "domains": text}).options.domains
    except InputError as error:
        assert "domains" in str(error)


def test_transforms():
    images = np.random.default_rng(0).integers(256, size=(2, 6, 6, 3), dtype=np.uint8)
    assert np.array_equal(transformed(images, "invert"), 255 - images)
    assert np.array_equal(transformed(images, "mirror"), np.flip(images, 2))
    assert np.array_equal(transformed(images, "rotate"), np.rot90(images, 1, (1, 2)))
    assert np.array_equal(transformed(images, "rotate-90"), np.rot90(images, -1, (1, 2)))


def test_the_default_needs_no_download_and_transforms_after_splitting(merged):
    source = merged("digits4")
    assert (source.dataset.shape, source.dataset.classes) == ((32, 32, 1), tuple("0123456789"))
    assert [domain.train for domain in source.dataset.domains] == [3500, 3500, 1257, 3500]
    plain, inverse = (splits for _, splits in source.sets[1:3])
    for name in ("train", "validation"):
        assert np.array_equal(inverse[name].signals, 255 - plain[name].signals)
    test = source.test()
    assert np.array_equal(test.signals[test.domains == 1], 255 - test.signals[test.domains == 0])
    assert np.bincount(source.splits["train"].domains[:1176]).tolist() == [350, 350, 126, 350]


def test_grey_joins_colour_and_classes_merge_by_name(merged, save_blobs):
    def named(*names):
        return lambda arrays: {key: np.array(names)[v] if key[0] == "y" else v for key, v in arrays.items()}

    grey, colour = save_blobs(change=named("ant", "bee", "cat")), save_blobs((9, 20, 3), named("Cat", "dog", "elk"))
    source = merged(f"{grey},{colour}", "dataset.size=16")
    assert (source.dataset.shape, source.dataset.classes) == ((16, 16, 3), ("ant", "bee", "cat", "dog", "elk"))
    train = source.splits["train"]
    assert np.array_equal(train.targets[train.domains == 1], source.sets[2][1]["train"].targets + 2)


def test_a_domain_is_the_same_data_in_any_list(merged, tiny):
    assert merged(f"{tiny},digits").dataset.domains[0] == merged(f"{tiny}:mirror,{tiny}").dataset.domains[1]


def test_a_folder_with_no_classes_suits_lkd_and_not_joint(prepare, tiny, tmp_path):
    (folder := tmp_path / "faces").mkdir()
    for number, image in enumerate(np.load(tiny)["x_train"][:20]):
        Image.fromarray(image[..., 0]).save(folder / f"{number}.png")
    assert prepare("method=lkd", f"domains={tiny},{folder}")[0].data.domains[1].train == 14
    with pytest.raises(InputError, match="needs classes in every domain"):
        prepare("method=joint", f"domains={tiny},{folder}")


def test_every_unusable_domain_is_named(merged, tiny, save_blobs):
    with pytest.raises(InputError, match=r"(?s)domain nowhere .*domain .*:flip .*:mirror.*not images"):
        merged(f"{tiny},nowhere,{tiny}:flip,{save_blobs((40,))}")
    with pytest.raises(InputError, match=r"32.32.1, .*32.32.4"):
        merged(f"{tiny},{save_blobs((32, 32, 4))}")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": "digits"}, "several domains"),
        ({"data": "digits", "domains": "digits4"}, "both given"),
        ({"domains": "a,,b"}, "commas between"),
        ({"method": "choice(lkd,joint)"}, "mixes methods"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        tune_request({"space": "lifelong"} | keys)


def test_paths_in_a_file_lie_beside_it(tmp_path):
    (tmp_path / "a, b.npz").touch()
    (tmp_path / "space.yaml").write_text("method: lkd\ndomains:\n  - a, b.npz:invert\n  - digits\n")
    config = own_config(tune_request({"space": str(tmp_path / "space.yaml")}))
    assert domains_in(config["domains"]) == [Domain(str(tmp_path / "a, b.npz"), ("invert",)), Domain("digits", ())]
