def group(commits: list[str], verdicts: list[dict[str, str]]) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    for subject, verdict in zip(commits, verdicts, strict=True):
        if verdict["section"] != "Internal":
            sections.setdefault(verdict["section"], []).append(subject)
    return dict(sorted(sections.items()))


def fits(sentence: str, words_max: int) -> dict[str, object]:
    words = len(sentence.split())
    return {"fits": words <= words_max, "words": words, "words_max": words_max}


def save(version: str, opening: str, sections: dict[str, list[str]]) -> str:
    lines = [f"# {version}", "", opening]
    for title, subjects in sections.items():
        lines += ["", f"## {title}", "", *(f"- {subject}" for subject in subjects)]
    path = f"notes-{version}.md"
    with open(path, "x", encoding="utf-8") as notes:
        notes.write("\n".join(lines) + "\n")
    return path
