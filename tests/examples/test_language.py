"""The examples for language and speech give the answers of transformers. Pretrained models need --full."""

import numpy as np
import pytest

import tilewright as tw
from tests.relay_lite.support import FULL
from tests.relay_lite.varying_support import on_reference

OPTIONAL = "the examples' packages are optional, and too large for the default install"
torch = pytest.importorskip("torch", reason=OPTIONAL)
transformers = pytest.importorskip("transformers", reason=OPTIONAL)
pretrained = pytest.mark.skipif(not FULL, reason="downloads a model; run with --full")

TINY = {
    "llama": {"hidden_size": 64, "intermediate_size": 96, "num_key_value_heads": 2},
    "gpt2": {"hidden_size": 64, "bos_token_id": 1, "eos_token_id": 1},
}


def assert_chooses_as_transformers(model, prompt, count, folder):
    from examples.chat import CONTEXT, PROMPT, generate
    from examples.decoders import export_decoder, load_decoder

    head = export_decoder(model, folder / "decoder.onnx")
    package = tw.compile(load_decoder(folder / "decoder.onnx", head, PROMPT, CONTEXT), "cpu")
    assert on_reference(package) == []
    expected = model.generate(
        torch.tensor([prompt]), max_new_tokens=count, do_sample=False, eos_token_id=None, pad_token_id=0
    )
    assert list(generate(tw.Session(package), prompt, count)) == expected[0, len(prompt) :].tolist()


@pytest.mark.parametrize("family", TINY)
def test_a_tiny_decoder_with_a_prompt_of_several_runs(family, tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 200, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, **sizes, **TINY[family])
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    assert_chooses_as_transformers(
        model, np.random.default_rng(0).integers(2, 200, 150).tolist(), 16, tmp_path
    )


@pretrained
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_a_pretrained_decoder(name, tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("The sky is blue because")["input_ids"]
    assert_chooses_as_transformers(model, prompt, 64, tmp_path)


@pretrained
def test_whisper_hears_what_piper_says(tmp_path):
    for name in "piper", "scipy", "soundfile":
        pytest.importorskip(name, reason=OPTIONAL)
    from examples.speak import speak
    from examples.transcribe import MODEL, export_whisper, features_of, load_whisper, transcribe

    speak("The quick brown fox jumps over the lazy dog.", tmp_path / "speech.wav", "cpu")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL, dtype=torch.float32)
    processor = transformers.WhisperProcessor.from_pretrained(MODEL)
    export_whisper(model, tmp_path)
    package = tw.compile(load_whisper(model.config, tmp_path), "cpu")
    assert on_reference(package) == []
    (features,) = features_of(tmp_path / "speech.wav", processor)
    tokens = transcribe(tw.Session(package), features, model.generation_config, "en")
    assert tokens == model.generate(torch.from_numpy(features), language="en", task="transcribe")[0].tolist()
    assert "quick brown fox" in processor.decode(tokens)
