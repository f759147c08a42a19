"""lm-eval scores small tasks through the server as it does through transformers."""

import json

import pytest
from lm_eval import evaluate
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalCompletionsAPI

from cli.test_real_models import GPT2, folder_of
from server.harness import TEXT

QUESTIONS = [
    {"text": "The capital of France is the city of", "choices": ["Paris", "Rome", "wet sand"], "answer": 0},
    {"text": "One, two, three, four,", "choices": ["nine", "five", "é 🦀"], "answer": 1},
    {"text": "The United States of", "choices": ["Soup", "Africa and Asia", "America"], "answer": 2},
    {"text": "Seventeen times three is", "choices": ["fifty-one", "a lot", "not"], "answer": 0},
]
KINDS: dict[str, dict] = {
    "multiple_choice": {"doc_to_choice": "choices", "doc_to_target": "answer", "metric_list": [{"metric": "acc"}]},
    "generate_until": {
        "doc_to_target": " {{choices[answer]}}",
        "generation_kwargs": {"until": [",", ".", "\n"], "max_gen_toks": 6, "do_sample": False},
        "metric_list": [{"metric": "exact_match"}],
    },
}


def test_tasks_score_as_through_transformers(serve, tmp_path):
    data = tmp_path / "questions.jsonl"
    data.write_text("\n".join(map(json.dumps, QUESTIONS)))
    files = {"data_files": {"test": str(data)}, "cache_dir": str(tmp_path)}
    common = {"dataset_path": "json", "dataset_kwargs": files, "test_split": "test", "doc_to_text": "text"}
    tasks = {
        kind: ConfigurableTask(config=common | settings | {"task": kind, "output_type": kind, "num_fewshot": 0})
        for kind, settings in KINDS.items()
    }
    folder = folder_of(GPT2)
    url = serve(folder, "-c", 64).url + TEXT
    ours, theirs = (
        evaluate(model, tasks, bootstrap_iters=0)
        for model in (
            LocalCompletionsAPI(url, "huggingface", model=folder, batch_size=4, max_retries=1),
            HFLM(folder, device="cpu", dtype="float32"),
        )
    )

    def replies(run, kind):
        return [reply for sample in run["samples"][kind] for reply in sample["filtered_resps"]]

    assert ours["results"] == theirs["results"]
    assert 0 < ours["results"]["multiple_choice"]["acc,none"] < 1
    assert replies(ours, "generate_until") == replies(theirs, "generate_until")
    scores, greedy = zip(*replies(ours, "multiple_choice"), strict=True)
    expected_scores, expected_greedy = zip(*replies(theirs, "multiple_choice"), strict=True)
    assert greedy == expected_greedy and any(greedy)
    assert scores == pytest.approx(expected_scores, abs=0.05)
