import pytest

from trainables.errors import InputError

ROWS = [f"photos/{row % 3}/{row}.png,{row % 3}" for row in range(30)]
PLAIN = "\n".join(["path,label", *ROWS]) + "\n"


@pytest.fixture
def table(folders, images, labels):
    file = folders("photos", images, labels).parent / "table.CSV"

    def save(text):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    return save


def with_column(heading, cell):
    return "\n".join([f"path,label,{heading}", *(f"{line},{cell(row)}" for row, line in enumerate(ROWS))])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN.replace(",", ";").replace("\n", "\r\n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",,\n,,,\n\n"),
        PLAIN.replace("/", "\\"),
        PLAIN.replace("path,label", "File Name,CLASS"),
        PLAIN.replace("path,label", "photo,species"),
        PLAIN.replace(",1\n", ",1.0\n", 3),
        PLAIN.replace("photos/0/15", "path,label\nphotos/0/15"),
        "Photos, spring survey\n\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        "\n".join(ROWS),
        "\n".join([",label,path", *(f'{row},{row % 3},"photos/{row % 3}/{row}.png"' for row in range(30))]),
        with_column("comment", lambda row: '"blurred; see a.png,\nor not"'),
    ],
)
def test_a_table_from_a_spreadsheet_reads_like_a_plain_one(load, clean, table, text):
    source = load(table(text))
    assert (source.dataset, source.fingerprint()) == (clean.dataset, clean.fingerprint())


def test_splits_and_empty_labels_are_followed(load, table):
    text = with_column("Split", lambda row: ["Train", "train", "TRAINING", "Valid", "test"][row // 6])
    source = load(table(text.replace("/0.png,0,Train", "/0.png,,Train").replace("/1.png,1,Train", "/1.png")))
    dataset = source.dataset
    assert (dataset.train, dataset.validation, dataset.unlabelled, len(source.test().targets)) == (16, 6, 2, 6)


def test_decimal_commas_are_regression_targets(load, table):
    source = load(table("path;label\n" + "\n".join(line.replace(",", ";") + ",25" for line in ROWS)))
    assert set(source.splits["train"].targets.ravel().tolist()) == {0.25, 1.25, 2.25}


def test_an_edited_label_is_noticed(load, table):
    assert load(table(PLAIN)).fingerprint() != load(table(PLAIN.replace("/4.png,1", "/4.png,2"))).fingerprint()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("/3.png", "/x.png").replace("/4.png", "/y.png"), r"line 5: photos/0/x\.png\n  line 6: "),
        (PLAIN.replace("photos/0/0.png", "photos/0/0"), "line 2: photos/0/0$"),
        (PLAIN.replace("/3.png,0", "/3.png,big, red"), "line 5 has 3 cells"),
        (PLAIN.replace("/3.png,0", '/3.png,"0'), "line 5.*quote"),
        (PLAIN.replace("/3.png,0", "/3.png,NaN"), "line 5.*'NaN'"),
        (PLAIN.replace("/3.png,0", "/3.png,?"), "line 5.*not a plain number"),
        (PLAIN.replace(".png,", ".png,1 00"), "line 2.*'1 000' is not a plain number"),
        (PLAIN.replace("/3.png,0", '/3.png,"1,250"'), "line 5.*decimals or thousands"),
        (PLAIN.replace("path,label", "path,label,Label"), "line 1 has the column 'label' twice"),
        (PLAIN.replace("path,label", "path,age,sex"), "line 1 .* which column is the label"),
        (with_column("split", lambda row: "trian" if row == 3 else "train"), "line 5.*'trian'"),
        (with_column("split", lambda row: "" if row == 3 else "train"), "line 5.*split is empty"),
        (with_column("split", lambda row: "test"), "no training row"),
        (PLAIN.replace("label", "catégorie").encode("cp1252"), "Save it as CSV UTF-8"),
    ],
)
def test_what_is_broken_or_ambiguous_is_named_with_its_line(load, table, text, message):
    with pytest.raises(InputError, match=message):
        load(table(text))
