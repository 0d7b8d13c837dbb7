import asyncio

import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, ModelServer, Reset, Status

INFO = {"general.architecture": "some", "some.context_length": 65536}


def listing(*entries):
    return {"data": [{"id": "scripted"} | entry for entry in entries]}


async def asked_once(model):
    size = await model.context_size()
    await model.close()
    return size


def size_of(model):
    async def thrice():
        sizes = {*await asyncio.gather(model.context_size(), model.context_size()), await model.context_size()}
        await model.close()
        return sizes

    (size,) = asyncio.run(thrice())
    return size


REPORTS = {
    "llama.cpp": {"/v1/models": listing({"id": "file.gguf", "meta": {"n_ctx": 8192, "n_ctx_train": 65536}})},
    "older llama.cpp": {
        "/v1/models": listing({"owned_by": "llamacpp", "meta": {"n_ctx_train": 65536}}),
        "/props": {"default_generation_settings": {"n_ctx": 8192}},
    },
    "vLLM": {"/v1/models": listing({"id": "other", "max_model_len": 99}, {"max_model_len": 8192})},
    "LM Studio": {
        "/v1/models": listing({"owned_by": "organization_owner"}),
        "/api/v0/models": listing({"max_context_length": 65536, "loaded_context_length": 8192}),
    },
}


@pytest.mark.parametrize("pages", REPORTS.values(), ids=REPORTS)
def test_the_size_is_asked_once(pages):
    with ModelServer(pages=pages) as server:
        assert size_of(server.model()) == 8192
    assert server.paths == list(pages)


@pytest.mark.parametrize(
    "page",
    [listing({}), listing({"max_model_len": True}), {"data": 5}, Status(401), Status(200, "<html>"), Reset(), Hang()],
)
def test_an_endpoint_that_does_not_tell_is_no_error(page):
    with ModelServer(pages={"/v1/models": page}) as server:
        assert size_of(server.model()) is None
    assert server.paths == ["/v1/models"]


@pytest.mark.parametrize(("name", "given"), [("m", 4000), ("ollama:m", 4000), ("openai:m", None), ("gemini:m", None)])
def test_nothing_is_asked_of_a_hosted_provider_or_when_the_size_is_given(llm, name, given):
    assert (size_of(llm.model(name, context_tokens=given)), llm.connections) == (given, 0)


def test_a_server_that_was_still_loading_is_asked_again():
    with ModelServer(pages={"/v1/models": Status(503, "Loading model")}) as server:
        model = server.model()
        assert asyncio.run(asked_once(model)) is None
        server.pages |= REPORTS["vLLM"]
        assert size_of(model) == 8192


def test_a_missing_key_is_no_error_and_the_size_is_asked_once_there_is_one():
    def key():
        if not keys:
            raise zn.ConfigError("No key.")
        return keys[0]

    keys = []
    with ModelServer(pages=REPORTS["vLLM"]) as server:
        model = server.model(api_key=key)
        assert asyncio.run(asked_once(model)) is None
        keys.append("k")
        assert size_of(model) == 8192


@pytest.mark.parametrize(
    ("shown", "options", "variable", "size"),
    [
        ({"model_info": INFO}, {}, "", 16384),
        ({"model_info": INFO | {"some.context_length": 8192}}, {}, "", 8192),
        ({"model_info": INFO, "parameters": 'stop "x"\nnum_ctx    32768'}, {}, "20000", 32768),
        ({"model_info": INFO}, {}, "20000", 20000),
        ({"model_info": INFO}, {"num_ctx": 6000}, "20000", 6000),
        (Status(500), {"options": {"num_ctx": 6000}}, "", 6000),
    ],
)
def test_ollamas_size_is_the_one_that_it_will_be_sent(shown, options, variable, size, monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", variable)
    with ModelServer(pages={"/api/show": shown}) as server:
        assert size_of(server.model("ollama:m", **options)) == size
    assert server.paths == ["/api/show"]
