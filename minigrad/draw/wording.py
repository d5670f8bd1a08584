"""The Korean for the words that minigrad itself writes in a picture."""

import re

GATES = {"forget": "망각", "input": "입력", "candidate": "후보", "output": "출력", "reset": "리셋", "update": "갱신"}

# These keys are regular expressions. A longer phrase stands before any that it contains.
NOTES = {
    r"One of (\d+) samples is shown": r"샘플 \1개 중 하나입니다",
    r"The time steps found may be wrong.*?(`with mg.step\(t\):`)\.": r"찾은 시점이 틀릴 수 있습니다. \1로 표시하세요.",
    r"Hooks on (.*?) changed what backward\(\) gave": r"\1의 훅이 backward()의 결과를 바꾸었습니다",
    r"Hooks on (.*?) may change what backward\(\) gives": r"\1의 훅이 backward()의 결과를 바꿀 수 있습니다",
    "The gradients shown are those without hooks": "그림의 기울기는 훅이 없을 때의 값입니다",
    r"Now (.*?) (?:is|has norm) (\S+); without hooks, this pass gives": r"\1의 크기: 지금은 \2, 훅이 없으면",
    r"This picture is drawn (.*?), because (.*?)\.(?= |$)": r"\2 \1 그렸습니다.",
    "without the names of its inputs and outputs": "입력과 출력의 이름 없이",
    "with all its samples": "모든 샘플을",
    "with closed cells": "셀을 닫아서",
    "without time steps": "시점 구분 없이",
    "its samples did not run one after another": "샘플이 차례로 실행되지 않아서",
    "a path to the result was missing": "결과로 가는 경로가 빠져서",
    "a state's arrow joined the wrong steps": "상태의 화살표가 잘못된 시점을 이어서",
    "an initial state was missing": "초기 상태가 빠져서",
    "an arrow ran against time": "화살표가 시간을 거슬러서",
    "two tensors had the same label": "두 텐서의 이름이 같아서",
    "minigrad failed at it": "minigrad에 오류가 나서",
    "an unnamed tensor": "이름 없는 텐서",
    "a leaf's": "리프의",
    "and more": "등",
}
_PHRASES = {
    "This picture is wide: scroll right to see all of it": "그림이 넓습니다. 오른쪽으로 스크롤하세요",
    "weighted sum": "가중합",
    "norm of this row's sum": "이 행의 합의 노름",
    "this row's sum": "이 행의 합",
    "norm of the sum": "합의 노름",
    "each step's share of": "시점별 기여분",
    "sum": "합",
    "linear": "선형",
    "embedding": "임베딩",
    "dropout": "드롭아웃",
    "layer norm": "층 정규화",
    "concat": "연결",
    "log softmax": "로그 소프트맥스",
    "softmax": "소프트맥스",
    "squared error": "제곱 오차",
    "penalty": "벌점",
    "binary": "이진",
    "absolute error": "절대 오차",
    r"on t": "@ t",
    r"equal on all (\d+) steps": r"\1개 시점 모두 같음",
    r"on all (\d+) steps": r"(\1개 시점 모두)",
    "padding": "패딩",
    r"(\d+) of (\d+) sequences": r"시퀀스 \2개 중 \1개",
    r"pass (\d+)": r"\1번째 실행",
    "mask": "마스크",
    r"(\d+) times": r"\1번",
    "cross-entropy": "교차 엔트로피",
    "attention": "어텐션",
    "all steps": "모든 시점",
    "mean": "평균",
    "max": "최댓값",
    "min": "최솟값",
    "noise": "잡음",
    "const": "상수",
    "stack": "쌓기",
    "array": "배열",
    r"(\d+) ops": r"연산 \1개",
    r"(\d+) weights": r"가중치 \1개",
    "weight": "가중치",
    "shared": "공유",
    r"layer (\d+)": r"\1층",
    "loop": "루프",
    "detach": "분리",
    "NaN or inf": "NaN 또는 inf",
    r"or its norm \(log scale\)": "또는 그 노름 (로그 눈금)",
    "encoder": "인코더",
    "decoder": "디코더",
}


def translated(text: str, language: str, table: dict[str, str] = _PHRASES) -> str:
    """Use it only on minigrad's own text: the user's names, labels and title stay as typed."""
    if language != "ko":
        return text
    for english, korean in table.items():
        whole_words = rf"(?<![\w.]){english}(?!\w|\.\w)"  # and not a part of a name such as `head.weight`
        text = re.sub(whole_words, korean, text)
    return text
