from twins import Case, perceptron


def case() -> Case:
    return perceptron()
