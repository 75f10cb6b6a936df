import pytest

from gate.model.config import Price
from gate.model.evidence import ModelCall
from gate.model.pricing import price
from gate.providers.apis.responses import Responses


def call(model, provider="openai", **more):
    return ModelCall(**{"model": model, "provider": provider, "input_tokens": 10**5, "output_tokens": 0, **more})


@pytest.mark.parametrize(
    ("model", "provider", "dollars"),
    [
        ("gpt-4o-2024-08-06", "openai", 0.25),
        ("gpt-4o-2024-05-13", "openai", 0.5),
        ("gpt-4o", "team.openai.azure.com", 0.25),
        ("openai/gpt-4o", "gateway.example", 0.25),
        ("claude-sonnet-4-5-20250929", "anthropic", 0.3),
        ("claude-sonnet-4-5", "openai", 0.3),
        ("claude-sonnet-4-5-madeup", "anthropic", None),
        ("claude-sonnet-4-55", "anthropic", None),
        ("house-model", "openai", None),
        ("us.amazon.nova-pro-v1:0", "bedrock-runtime.us-east-1.amazonaws.com", 0.08),
        ("us.meta.llama3-3-70b-instruct-v1:0", "aws", 0.072),
        ("global.anthropic.claude-sonnet-4-6", "aws", 0.3),
        ("us.anthropic.claude-sonnet-4-6", "anthropic", 0.33),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-pro-v1:0", "aws", 0.08),
        ("arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3", "aws", None),
        ("us.amazon.nova-pro-madeup-v1:0", "aws", None),
    ],
)
def test_a_model_gets_its_own_list_price_or_none(model, provider, dollars):
    assert price(call(model, provider)) == dollars


def test_a_teams_price_goes_by_the_exact_name_then_the_name_asked_for_then_the_undated_one():
    names = ("m-2024-05-13", "deployment", "m", "n-latest")
    own = {name: Price(input=10 * rank, output=0) for rank, name in enumerate(names, 1)}
    asked = {"request": {"model": "deployment"}}
    calls = [call("m-2024-05-13", reply=asked), call("m-2024-08-06", reply=asked), call("m-20240806"), call("n@001")]
    assert [price(each, own) for each in calls] == [1, 2, 3, 4]
    assert price(call("m-mini"), own) is None
    assert price(call("m", output_tokens=None), own) is None
    assert price(call("m", cache_read_tokens=10**6), own) is None


def test_a_hosted_web_search_adds_its_list_fee_to_any_price():
    searching = call("gpt-4o", billed_tools={"web_search": 3})
    assert price(searching) == pytest.approx(0.25 + 0.03)
    assert price(searching, {"gpt-4o": Price(input=1, output=0)}) == pytest.approx(0.1 + 0.03)


@pytest.mark.parametrize("tool", ["code_interpreter", "image_generation", "computer", "mcp", "teleport"])
def test_any_other_fee_is_unknown_until_it_is_given(tool):
    reply = {"output": [{"type": f"{tool}_call", "id": "1", **({"call_id": "c"} if tool == "computer" else {})}]}
    (api := Responses()).read(reply)
    using = call("gpt-4o", billed_tools=api.billed_tools())
    assert (price(using), using.unpriced) == (None, [tool])
    assert price(using, {tool: Price(per_call=0.5)}) == pytest.approx(0.75)


def test_a_search_by_a_model_that_is_not_on_the_list_is_not_free():
    assert price(call("m", billed_tools={"web_search": 1}), {"m": Price(input=1, output=1)}) is None
