import inspect
from annotationlib import Format

from scripts import write_api_reference as reference


def iter_public_items():
    for heading, item in reference.list_public_objects().items():
        yield heading, item
        for name in reference.list_public_members(item) if isinstance(item, type) else []:
            yield f"{heading}.{name}", getattr(item, name)


def test_reference_is_current():
    assert reference.PATH.read_text("utf-8") == reference.render_reference(), (
        "Run `python -m scripts.write_api_reference`."
    )


def test_public_names_have_docstrings_and_typed_keyword_arguments():
    for name, item in iter_public_items():
        assert inspect.getdoc(item), name
        if inspect.isfunction(item):
            parameters = inspect.signature(item, annotation_format=Format.STRING).parameters.values()
            assert not any(p.kind is p.VAR_KEYWORD and "Unpack" not in p.annotation for p in parameters), name
