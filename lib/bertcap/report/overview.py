"""The levels that a study's arms reach, in a few sentences. Whether they differ is for its claims."""

from bertcap.analysis.results import Results
from bertcap.report.tables import main_arms

MOST = 3  # arms beside the plain one, the best first


def levels(results: Results) -> list[str]:
    sentences = []
    for modality in results.parts:
        ran = [arm for arm in results.arms(modality) if arm.runs]
        if not ran:
            continue
        plain = next((arm for arm in main_arms(results, modality) if arm.runs and arm.method == "none"), ran[0])
        others = sorted((arm for arm in ran if arm is not plain), key=lambda arm: -arm.mean())[:MOST]
        text = f"On {results.data_name(modality)}, the test CIDEr is {plain.mean():.1f} for {plain.phrase}"
        text += "".join(f", and {arm.mean():.1f} for {arm.phrase}" for arm in others) + "."
        sentences.append(text)
    return sentences + controls(results)


def controls(results: Results) -> list[str]:
    return [
        f"Given another item's input, {arm.model_name} scores {arm.mean():.1f}. That is what the text alone gives."
        for arm in results.all_arms
        if arm.runs and arm.train["shuffle_inputs"]
    ]


def progress(results: Results) -> str | None:
    """Says so, if the study is not complete."""
    arms = [arm for arm in results.all_arms if not arm.not_run]
    done, planned = sum(len(arm.runs) for arm in arms), sum(len(arm.seeds) for arm in arms)
    if not done and any(arm.search for arm in arms):
        return f"Only this study's search has run; none of its {planned} runs has been scored on the test split."
    return f"This study is under way: {done} of its {planned} runs are done." if done < planned else None
