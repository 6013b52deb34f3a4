from twins import Case, load


def case() -> Case:
    return load("muon")
