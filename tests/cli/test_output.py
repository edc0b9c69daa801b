import json

import numpy as np

from trapnet.cli.output import print_rows

ROWS = [{"name": "=cmd()\x1b[2J", "value": np.float32("nan")}, {"name": "b", "value": -1.5}]


def printed(capsys, rows, output_format):
    print_rows(rows, ["name", "value"], output_format)
    return capsys.readouterr().out


def test_users_text_stays_text_in_every_format(capsys):
    assert printed(capsys, ROWS, "csv") == "name,value\n'=cmd()\x1b[2J,\nb,-1.5\n"
    assert json.loads(printed(capsys, ROWS, "json")) == [{**ROWS[0], "value": None}, ROWS[1]]
    assert printed(capsys, ROWS, "table").splitlines() == [
        "name           value",
        r"=cmd()\x1b[2J",
        "b              -1.5",
    ]


def test_no_rows_is_still_a_valid_document(capsys):
    assert json.loads(printed(capsys, [], "json")) == []
    assert printed(capsys, [], "csv") == "name,value\n"
