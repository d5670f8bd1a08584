"""The playground's own sentences. Each is a pair: English and Korean."""

from typing import NamedTuple


class Words(NamedTuple):
    en: str
    ko: str

    def say(self, language: str, **fields: object) -> str:
        return (self.ko if language == "ko" else self.en).format(**fields)


NO_LOSS = Words(
    "There is nothing to draw yet. Put a tensor in a variable named loss, or call backward() on one.",
    "아직 그릴 것이 없습니다. loss라는 변수에 텐서를 넣거나, 텐서의 backward()를 호출하세요.",
)
LOSS_IS_NO_TENSOR = Words(
    "loss is of type {type}, so it has no graph to draw. Compute it from tensors, with no .item() or float().",
    "loss의 타입이 {type}이므로 그릴 그래프가 없습니다. .item()이나 float() 없이 텐서로 계산하세요.",
)
LOSS_HAS_NO_GRAPH = Words(
    "loss has no graph to draw. Compute it from a tensor with requires_grad=True, with no detach() or no_grad.",
    "loss에 그릴 그래프가 없습니다. detach()나 no_grad 없이, requires_grad=True인 텐서로 계산하세요.",
)
TOO_LARGE = Words(
    "This graph is too large to draw here: it has {ops:,} ops and {megabytes:,} MB of values. "
    "The limits are {most_ops:,} ops and {most_megabytes:,} MB. Use fewer steps or smaller tensors.",
    "이 그래프는 여기서 그리기에 너무 큽니다. 연산이 {ops:,}개, 값이 {megabytes:,} MB입니다. "
    "한도는 연산 {most_ops:,}개와 {most_megabytes:,} MB입니다. 시점 수나 텐서 크기를 줄이세요.",
)
NO_PICTURE_YET = Words(
    "There is no picture yet. Run code that has a loss.", "아직 그림이 없습니다. loss가 있는 코드를 실행하세요."
)
NO_STEPS = Words(
    "This graph has no time steps. Write a loop that carries a state, or open an RNN preset.",
    "이 그래프에는 시점이 없습니다. 상태를 전달하는 반복문을 쓰거나 RNN 예제를 여세요.",
)
NO_FINDINGS = Words(
    "No check found a mistake. That does not prove that the model is right.",
    "검사에서 실수를 찾지 못했습니다. 그렇다고 모델이 옳다고 증명된 것은 아닙니다.",
)
EQUATIONS = Words("Equations", "수식")
LEFT_OUT = Words("[{count:,} characters are left out]", "[{count:,}자 생략]")
WARNING = Words("Warning: {message}", "경고: {message}")
WARNING_AT = Words("Warning at line {line}: {message}", "{line}번째 줄 경고: {message}")

EXITED = Words(
    "The code called exit({status}), so nothing is drawn. Remove that call.",
    "코드가 exit({status})를 호출해서 그림을 그리지 않았습니다. 그 호출을 지우세요.",
)
NO_INPUT = Words(
    "input() does not work in the playground. Write the value in the code.",
    "플레이그라운드에서는 input()을 쓸 수 없습니다. 값을 코드에 직접 쓰세요.",
)
NO_FORMAT = Words(
    "The playground cannot write a .{format} file. Remove the call of save(), and use Download picture.",
    "플레이그라운드에서는 .{format} 파일을 만들 수 없습니다. save() 호출을 지우고 그림 내려받기를 쓰세요.",
)
NO_MODULE = Words(
    "{module} is not available in the playground. You can import minigrad, torch (which gives minigrad), numpy "
    "and most of Python's standard library.",
    "플레이그라운드에는 {module} 모듈이 없습니다. minigrad, torch(minigrad로 연결됨), numpy와 "
    "파이썬 표준 라이브러리 대부분을 import할 수 있습니다.",
)
NO_MEMORY = Words(
    "There is not enough memory. Use smaller tensors or fewer steps.",
    "메모리가 부족합니다. 텐서 크기나 시점 수를 줄이세요.",
)
TOO_DEEP = Words(
    "The calls are nested too deeply. Check that the recursion ends, or write it as a loop.",
    "함수 호출이 너무 깊습니다. 재귀가 끝나는지 확인하거나 반복문으로 바꾸세요.",
)
