import json

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

JSON_HEADERS = {"Content-Type": "application/json"}


def round_trip_json(value):
    return json.loads(json.dumps(value))


def test_explain_route_matches_the_python_api(client, explainer, row):
    options = {"id": 7, "what_if": {"home": "own"}, "recourse": {"fixed": ["income"]}}
    response = client.post("/explain", json={"row": row, **options})
    assert response.json() == round_trip_json(explainer.explain(row, **options).to_dict())


@pytest.mark.parametrize("output_format", ["text", "markdown", "html"])
def test_text_formats_match_the_python_api(client, explainer, row, output_format):
    expected = getattr(explainer.explain(row), f"to_{output_format}")()
    assert client.post(f"/explain?format={output_format}", json={"row": row}).text == expected
    assert client.post(f"/explain-many?format={output_format}", json={"rows": [row]}).json() == [
        expected
    ]


def test_explain_many_with_ids_missing_values_and_an_unseen_level(client, explainer, row):
    rows = [row | {"loan": "A1"}, row | {"income": None, "home": "tent", "spare": [1]}]
    explanations = client.post("/explain-many", json={"rows": rows}).json()
    first, second = explanations
    assert explanations == round_trip_json(
        [explainer.explain(input_row).to_dict() for input_row in rows]
    )
    assert (first["id"], second["id"]) == ("A1", None)
    assert {reason["column"]: reason["unusual"] for reason in second["reasons"]}["home"] == "unseen"
    assert client.post("/explain-many", json={"rows": []}).json() == []


def test_what_if_recourse_graph_and_health(client, explainer, row):
    response = client.post("/what-if", json={"row": row, "changes": {"income": 70}})
    assert response.json() == explainer.what_if(row, {"income": 70}).to_dict()
    options = {"count": 2, "ranges": {"income": [0, 60]}}
    changes = [change.to_dict() for change in explainer.recourse(row, **options)]
    assert changes
    assert client.post("/recourse", json={"row": row, **options}).json() == changes
    assert client.get("/graph").json() == explainer.graph_.to_dict()
    assert client.get("/graph?format=dot&by=value").text == explainer.graph_.to_dot(by="value")
    provenance = explainer.explain(row).provenance
    assert client.get("/health").json() == {"status": "ok", **provenance._asdict()}
    assert provenance.model_fingerprint in client.get("/").text


@pytest.mark.parametrize(
    ("field", "text"),
    [
        *[("income", text) for text in ("NaN", "Infinity", "-1e999", "1e31", "9" * 400, '"inf"')],
        *[("income", text) for text in ('"lots"', "[1]", '{"a": 1}')],
        *[("home", text) for text in ("NaN", r'"\ud800"', f'"{"x" * 1001}"')],
        ("insured", '"perhaps"'),
        ("opened", '"yesterday"'),
    ],
    ids=lambda text: text[:12],
)
def test_invalid_value_error_names_the_field(client, row, field, text):
    invalid_row = json.dumps(row | {field: "PLACEHOLDER"}).replace('"PLACEHOLDER"', text)
    for path, body, row_index in [
        ("/explain", f'{{"row": {invalid_row}}}', None),
        ("/recourse", f'{{"row": {invalid_row}}}', None),
        ("/what-if", f'{{"row": {json.dumps(row)}, "changes": {{"{field}": {text}}}}}', None),
        ("/explain-many", f'{{"rows": [{json.dumps(row)}, {invalid_row}]}}', 1),
    ]:
        response = client.post(path, content=body, headers=JSON_HEADERS)
        assert response.status_code == 422
        assert response.json()["field"] == field
        assert response.json()["row"] == row_index


def test_error_names_an_absent_column_or_unknown_option(client, row):
    assert client.post("/explain", json={"row": row, "vs": 1}).json()["field"] == "vs"
    del row["home"]
    assert client.post("/explain", json={"row": row}).json()["field"] == "home"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe\x00",
        b"[" * 100_000,
        b"9" * 5000,
        rb'{"\ud800": 1}',
        rb'{"row": {"\ud800": 1}}',
    ],
    ids=lambda body: repr(body[:12]),
)
def test_malformed_body_is_rejected(client, body):
    for path in ("/explain", "/explain-many", "/what-if", "/recourse"):
        assert client.post(path, content=body, headers=JSON_HEADERS).status_code in (400, 422)
    for field in ("xc-paste", "xc-before", "xc-apply"):
        assert client.post("/", content=field.encode() + b"=" + body).status_code < 500


def test_size_limits_apply_to_chunked_bodies(client, row):
    assert client.post("/explain-many", json={"rows": [row] * 11}).status_code == 413
    body = json.dumps({"row": row}).encode()
    assert client.post(
        "/explain", content=iter([body[:9], body[9:]]), headers=JSON_HEADERS
    ).is_success
    padded_chunks = [body, *[b" " * 100_000] * 3]
    for content in (iter(padded_chunks), b"".join(padded_chunks)):
        assert client.post("/explain", content=content, headers=JSON_HEADERS).status_code == 413


def test_model_error_is_logged_but_not_returned(client, row, caplog):
    invalid_row = row | {"income": 666}
    single_response = client.post("/explain", json={"row": invalid_row})
    batch_response = client.post("/explain-many", json={"rows": [row, row, invalid_row]})
    for response in (single_response, batch_response):
        assert (response.status_code, response.json()["detail"]) == (
            422,
            "The model failed on this row.",
        )
    assert batch_response.json()["row"] == 2
    page = client.post("/", data=invalid_row)
    assert page.status_code == 422
    assert "secret" not in page.text
    assert "secret" in caplog.text


def test_unexpected_error_returns_no_traceback(client, explainer, row, monkeypatch):
    monkeypatch.setattr(explainer, "explain_many", lambda *_, **__: {}["secret"])
    response = client.post("/explain", json={"row": row})
    assert (response.status_code, "secret" in response.text) == (500, False)


def test_no_response_contains_a_reference_row(client, row, loans):
    responses = [client.get(path) for path in ("/", "/openapi.json", "/graph")]
    responses += [
        client.post("/explain", json={"row": row, "recourse": True}),
        client.post("/", data=row),
    ]
    for response in responses:
        assert response.is_success
        assert "secret" not in response.text
        assert (
            sum(str(income) in response.text for income in loans.income) < 3
        )  # two may match by coincidence


def test_openapi_is_typed_from_the_columns(client, row):
    row_schema = client.get("/openapi.json").json()["components"]["schemas"]["Row"]
    assert row_schema["required"] == list(row)
    types = [row_schema["properties"][name]["type"][0] for name in row]
    assert types == ["number", "number", "string", "boolean", "string", "string"]
    assert "own" in row_schema["properties"]["home"]["examples"]
    assert client.get("/docs").status_code == 404


@pytest.mark.parametrize("path", ["/explain", "/explain-many", "/what-if", "/recourse", "/graph"])
@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_schemathesis_finds_no_server_error(client, row, path, mode):
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    operation = schema[path]["GET" if path == "/graph" else "POST"]

    @given(operation.as_strategy(generation_mode=mode))
    @settings(
        max_examples=12,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    def check_case(case):
        if isinstance(case.body, dict) and isinstance(case.body.get("row"), dict):
            # Random text is an invalid date, which would be rejected before the model runs.
            case.body["row"]["opened"] = row["opened"]
        assert case.call(base_url=str(client.base_url)).status_code < 500

    check_case()


def test_unknown_features_may_be_omitted(client, explainer, row):
    del row["income"]
    response = client.post("/explain", json={"row": row, "unknown": ["income"]})
    assert response.json() == explainer.explain(row, unknown="income").to_dict()
