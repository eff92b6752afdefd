import pytest

from ddp_watch.analyzer.redact import MASK, redact, redact_arguments
from ddp_watch.analyzer.stream import diagnose_bytes

SECRET = "s3cr3t" * 5


@pytest.mark.parametrize(
    "template",
    [
        "HF_TOKEN={} python fit.py",
        "export AWS_SECRET_ACCESS_KEY='{}'",
        '{{"api_key": "{}", "lr": 3}}',
        "password: {}",
        "fit.py --api-key {} --lr 3",
        "Command '['python', '--hub_token', '{}']' failed",
        "postgres://ada:{}@db/runs",
        "https://{}@example.org/repo.git",
        "https://example.org/data?X-Amz-Signature={}&part=2",
        "Authorization: Bearer {}",
        "logged in with hf_{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secret_is_hidden_once(template):
    hidden = redact(template.format(SECRET))
    assert SECRET not in hidden
    assert hidden.count(MASK) == 1
    assert redact(hidden) == hidden


@pytest.mark.parametrize(
    "text",
    ["--max-tokens 512 --tokenizer gpt2", "eos_token=</s>", "tcp://node1:29500", "key: store_key:1", "bad token: x"],
)
def test_ordinary_text_is_kept(text):
    assert redact(text) == text


def test_arguments_are_hidden_whole():
    arguments = ["env", "TOKEN=a b", "fit.py", "--api-key", "c d", "--password=e,f", "--use-auth-token", "--lr", "3"]
    assert redact_arguments(arguments) == [
        "env", f"TOKEN={MASK}", "fit.py", "--api-key", MASK, f"--password={MASK}", "--use-auth-token", "--lr", "3",
    ]  # fmt: skip


@pytest.mark.parametrize("padding", [0, 270, 470, 5000])
def test_no_part_of_a_diagnosis_holds_a_secret(padding):
    log = f'  File "fit.py", line 3, in <module>\nValueError: {"x" * padding} token={SECRET}\n'
    assert SECRET[:6] not in str(diagnose_bytes(log.encode()).to_dict())
