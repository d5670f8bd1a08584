"""The Korean for all that minigrad itself writes. A translation has the same `{fields}` as its English.

No particle that depends on the last sound of a word, such as 은/는 or 을/를, may follow a field.
"""

# A picture. `reworded` looks for these three sections' phrases in finished text.
GATES = {
    "forget": "망각",
    "input": "입력",
    "candidate": "후보",
    "output": "출력",
    "reset": "리셋",
    "update": "갱신",
}

CAPTIONS = {
    "This picture is wide: scroll right to see all of it": "그림이 넓습니다. 오른쪽으로 스크롤하세요",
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
    "on t": "@ t",
    "equal on all {count} steps": "{count}개 시점 모두 같음",
    "on all {count} steps": "({count}개 시점 모두)",
    "padding": "패딩",
    "{count} of {total} sequences": "시퀀스 {total}개 중 {count}개",
    "pass {number}": "{number}번째 실행",
    "mask": "마스크",
    "{count} times": "{count}번",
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
    "{count} ops": "연산 {count}개",
    "{count} weights": "가중치 {count}개",
    "weight": "가중치",
    "shared": "공유",
    "layer {number}": "{number}층",
    "loop": "루프",
    "detach": "분리",
    "NaN or inf": "NaN 또는 inf",
    "or its norm (log scale)": "또는 그 노름 (로그 눈금)",
    "encoder": "인코더",
    "decoder": "디코더",
}

NOTES = {
    "One of {total} samples is shown (sample={sample}).": "샘플 {total}개 중 하나입니다 (sample={sample}).",
    "The time steps found may be wrong: {why}. Mark each with `with mg.step(t):`.": (
        "찾은 시점이 틀릴 수 있습니다. {why}. 각 시점을 `with mg.step(t):`로 표시하세요."
    ),
    "the recurrence branches": "순환이 여러 갈래로 나뉩니다",
    "they do not all hand on the same states": "시점마다 넘겨주는 상태가 다릅니다",
    "some may hold several rounds": "한 시점에 여러 번의 반복이 들어 있을 수 있습니다",
    "Hooks on {names} changed what backward() gave.": "{names}의 훅이 backward()의 결과를 바꾸었습니다.",
    "Hooks on {names} may change what backward() gives.": "{names}의 훅이 backward()의 결과를 바꿀 수 있습니다.",
    "The gradients shown are those without hooks.": "표시된 기울기는 훅이 없을 때의 값입니다.",
    "Now {grad} is {held}; without hooks, this pass gives {shown}.": "{grad}의 값: 지금은 {held}, 훅이 없으면 {shown}.",
    "Now {grad} has norm {held}; without hooks, this pass gives {shown}.": (
        "{grad}의 노름: 지금은 {held}, 훅이 없으면 {shown}."
    ),
    "This picture is drawn {how}, because {why}.": "{why} {how} 그렸습니다.",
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
    "and more": "등",
    "a leaf's .grad": "리프의 .grad",
}

# A picture's legend
_LEGEND = {
    "∇ = ∂L/∂·, or its norm": "∇ = ∂L/∂·, 또는 그 노름",
    "Going back, the gradient is multiplied by each factor ∂·/∂·.": "∂·/∂·: 역전파에서 기울기에 곱해지는 인수입니다.",
    "‖·‖₂ is its spectral norm.": "‖·‖₂: 야코비안의 스펙트럼 노름입니다.",
    "Each factor holds the other states fixed.": "각 인수는 다른 상태를 고정한 값입니다.",
    "The factors are those of the batch's first sequence.": "인수는 배치의 첫 번째 시퀀스의 값입니다.",
}

# What `unroll` prints
_VERDICT = {
    "The gradient from step {last} reaches {reach} of {count} steps.": (
        "시점 {last}의 기울기는 {count}개 시점 중 {reach}개에 도달합니다."
    ),
    "This layer ran for one step only, so it carries nothing from step to step.": (
        "이 층은 한 시점만 실행되어, 시점 사이에 전달하는 것이 없습니다."
    ),
    "The gradient enters this row only up to step {last}, so it reaches {reach} of {count} steps.": (
        "기울기가 이 행에 시점 {last}까지만 들어오므로, {count}개 시점 중 {reach}개에 도달합니다."
    ),
    "The gradient enters this row only down to step {last}, so it reaches {reach} of {count} steps.": (
        "기울기가 이 행에 시점 {last}부터만 들어오므로, {count}개 시점 중 {reach}개에 도달합니다."
    ),
    "No gradient gets to the {unused} that ran after step {last}.": (
        "시점 {last} 다음에 실행된 {unused}개 시점에는 기울기가 도달하지 않습니다."
    ),
    "A reverse row ends at step 1: use its last state, h_n, and not the last output.": (
        "역방향 행은 시점 1에서 끝납니다. 마지막 출력 대신 마지막 상태 h_n을 사용하세요."
    ),
    "It is cut off at step {step}, as by detach().": "기울기는 detach()를 쓴 것처럼 시점 {step}에서 끊깁니다.",
    "Each step back multiplies it by about {factor:.3g}, so under {limit:.0%} of it is left at step {step}.": (
        "한 시점 거슬러 갈 때마다 약 {factor:.3g}배가 되어, 시점 {step}에서는 {limit:.0%}도 남지 않습니다."
    ),
    "Each step back multiplies it by about {factor:.3g}, so at step {step} it has {size:.3g} times its size.": (
        "한 시점 거슬러 갈 때마다 약 {factor:.3g}배가 되어, 시점 {step}에서는 크기가 처음의 {size:.3g}배입니다."
    ),
    "None of it is left at step {step}.": "시점 {step}에서는 기울기가 전혀 남지 않습니다.",
    "The gradient is inf or NaN from step {step} back. detect_anomaly() names the op.": (
        "역전파 중 시점 {step}부터 기울기가 inf 또는 NaN입니다. detect_anomaly()가 원인이 된 연산을 알려 줍니다."
    ),
    "A factor of {low} to {high} is usual for an untrained {cell}.": (
        "학습 전의 {cell}에서는 이 배율이 보통 {low}~{high}입니다."
    ),
    "In this layer, {share:.0%} of the sigmoid and tanh values are at their ends, where the slope is near 0.": (
        "이 층에서는 시그모이드와 tanh 값 중 {share:.0%}가 포화되어, 미분값이 0에 가깝습니다."
    ),
    "The recurrent weights are all zero, so the gates do not see the state.": (
        "순환 가중치가 모두 0이어서, 게이트가 상태를 보지 못합니다."
    ),
    "This is the gradient without hooks.": "이것은 훅이 없을 때의 기울기입니다.",
    "The gradient's reach is not given, because the steps are in doubt.": (
        "시점 구분이 확실하지 않아, 기울기의 도달 범위를 표시하지 않습니다."
    ),
    "No gradient reaches these states.": "이 상태에는 기울기가 도달하지 않습니다.",
    "No state is carried between these steps.": "이 시점들 사이에 전달되는 상태가 없습니다.",
    "reaches {reach} of {count} steps, ×{factor:.3g} a step": (
        "{count}개 시점 중 {reach}개에 도달, 시점마다 ×{factor:.3g}"
    ),
    "reaches {reach} of {count} steps": "{count}개 시점 중 {reach}개에 도달",
    "one step only": "한 시점만 실행",
    "inf or NaN from step {step} back": "역전파 중 시점 {step}부터 inf 또는 NaN",
    "the steps are in doubt": "시점 구분이 불확실함",
}

_TABLE = {
    "{name}: {count} steps": "{name}: {count}개 시점",
    "{name}: 1 step": "{name}: 1개 시점",
    "{name}: {count} steps, one in {stride} shown": "{name}: {count}개 시점, {stride}개마다 하나씩 표시",
    "step": "시점",
    "share of {name}": "{name}의 기여분",
    "weight {number}": "가중치 {number}",
    "{count} more": "그 외 {count}개",
    "No column for: {names}. Use .contributions(weight).": (
        "표에 없는 가중치: {names}. .contributions(weight)로 확인하세요."
    ),
    "{count} more rows ran other sequences through the same weights: .names lists them.": (
        "같은 가중치로 다른 시퀀스를 처리한 행이 {count}개 더 있습니다. .names에서 확인하세요."
    ),
    "For gradients, unroll a loss: one number that requires grad.": (
        "기울기를 보려면 unroll에 손실, 즉 requires_grad=True인 스칼라를 주세요."
    ),
    "This graph has no time steps. A loop has them if each round hands a state to a later one; mark any other loop "
    "with `with mg.step(t):`.": (
        "이 그래프에는 시점이 없습니다. 각 반복이 이후의 반복에 상태를 넘겨주는 루프에만 시점이 있습니다. 그 밖의 "
        "루프는 `with mg.step(t):`로 표시하세요."
    ),
}

# The page
_CONTROLS = {
    "Backpropagation, step by step": "한 단계씩 보는 역전파",
    'Scripts may not run here. To step through this, trust the notebook, or use drawing.save("page.html").': (
        "여기서는 스크립트가 실행되지 않을 수 있습니다. 한 단계씩 보려면 노트북을 신뢰하도록 설정하거나 "
        'drawing.save("page.html")로 저장하세요.'
    ),
    "Scripts may not run here. To step through this, open the file in a browser, or trust it.": (
        "여기서는 스크립트가 실행되지 않을 수 있습니다. 한 단계씩 보려면 파일을 브라우저에서 열거나 신뢰하도록 "
        "설정하세요."
    ),
    "Code. ↑ and ↓ go through its expressions": "코드. ↑와 ↓ 키로 식을 하나씩 선택합니다",
    "Notebook cell": "노트북 셀",
    "The code of {name} is not available. Run it from a file or in a notebook.": (
        "{name}의 코드를 읽을 수 없습니다. 파일이나 노트북에서 실행하세요."
    ),
    "The file {name} was edited after its code was loaded. Restart Python and run it again to see the code.": (
        "코드를 불러온 뒤에 {name} 파일이 수정되었습니다. 코드를 보려면 Python을 다시 시작한 뒤 실행하세요."
    ),
    "First": "처음",
    "Back": "이전",
    "Next": "다음",
    "Last": "마지막",
    "Play": "재생",
    "Pause": "정지",
    "Play or pause": "재생 또는 일시 정지",
    "Move by": "이동 단위",
    "Shift with an arrow key always moves by a time step": "Shift와 화살표 키를 함께 누르면 항상 한 시점씩 이동합니다",
    "by op": "연산 단위",
    "by step": "시점 단위",
    "Detail": "표시 수준",
    "cells": "셀",
    "gates": "게이트",
    "ops": "연산",
    "Zoom in": "확대",
    "Zoom out": "축소",
    "Fit": "맞춤",
    "Show as much as fits": "화면에 맞추기",
    "First NaN or inf": "첫 NaN 또는 inf",
    "Timeline": "타임라인",
    "Pass": "전파 방향",
    "forward": "순전파",
    "backward": "역전파",
    "Row": "행",
    "Close": "닫기",
    "There is no backward pass: for one, draw a loss that requires grad, without grads=False.": (
        "역전파가 없습니다. 역전파를 보려면 requires_grad=True인 손실을 grads=False 없이 그리세요."
    ),
    "→ Forward: op {number} of {count}": "→ 순전파: 연산 {number}/{count}",
    "← Backward: op {number} of {count}": "← 역전파: 연산 {number}/{count}",
    "← Backward: no gradient reaches {time}": "← 역전파: {time}에는 기울기가 도달하지 않음",
    "⚠ The first NaN or inf appears here.": "⚠ 여기서 NaN 또는 inf가 처음 나타납니다.",
    "cut by detach()": "detach()로 끊김",
    "the gradient's reach ends: under 1% is left": "기울기 도달 범위의 끝: 1% 미만만 남음",
    "the first NaN or inf": "처음 나타난 NaN 또는 inf",
    "gradient {size}": "기울기 {size}",
    "Bars: the gradient at the state, on a log scale; dark, from the last step alone": (
        "막대: 상태의 기울기(로그 눈금), 진한 막대는 마지막 시점에서 온 기울기"
    ),
}

_PANEL = {
    "shape ({shape}), norm {norm}": "모양 ({shape}), 노름 {norm}",
    "⚠ at [{index}]": "⚠ 위치 [{index}]",
    "{name}: none": "{name}: 없음",
    "{name}: empty": "{name}: 비어 있음",
    "The first {height} × {width} of {count} numbers, which run from {least} to {most}.": (
        "원소 {count}개 중 처음 {height} × {width}개입니다. 전체의 최솟값은 {least}, 최댓값은 {most}입니다."
    ),
    "incoming": "상류 기울기",
    "local": "국소 미분",
    "sent": "하류 기울기",
    "sent (norm)": "하류 기울기(노름)",
    "To {name}": "{name} 쪽으로",
    "It was broadcast, so the products are added up.": "브로드캐스트된 입력이므로 곱한 값을 모두 더합니다.",
    "✂ Cut by detach(): the gradient goes no further.": "✂ detach()로 끊겨 기울기가 더 전달되지 않습니다.",
    "No weight lies behind it, so backward() skips it.": "가중치에 의존하지 않는 값이므로 backward()는 건너뜁니다.",
    "As in the picture, this includes what comes back through the step's other uses of new {name}.": (
        "그림과 마찬가지로, 이 시점에서 새 {name} 값을 쓴 다른 연산이 돌려보낸 기울기도 포함합니다."
    ),
    "The loss does not depend on this step, or detach() cuts every path to it. So backward() skips it.": (
        "손실이 이 시점에 의존하지 않거나, detach()가 모든 경로를 끊었습니다. 그래서 backward()는 이 시점을 건너뜁니다."
    ),
    "No gradient reaches {name}": "{name}에는 기울기가 도달하지 않습니다",
    "this step": "이 시점",
    "The sum of what its {count} uses sent back.": "이 값을 사용한 {count}곳에서 돌아온 기울기의 합입니다.",
    "From the forward pass": "순전파에서 계산한 값",
    "from": "출처",
    "element [{index}]": "원소 [{index}]",
    "norm of the term": "항의 노름",
    "no step": "시점 밖",
    "its .grad": "합계(.grad)",
    "so far": "지금까지의 합",
    "{count} of {total} terms": "{total}개 항 중 {count}개",
    "the whole .grad": ".grad 전체",
    "a constant": "상수",
    "value": "값",
}

_TENSORS = {
    "out": "결과",
    "left": "왼쪽",
    "right": "오른쪽",
    "arg": "인자",
    "condition": "조건",
    "positions": "위치",
    "part": "부분",
    "part {number}": "부분 {number}",
    "target": "정답",
    "{name} of {row}": "{row}의 {name}",
    "term from {name}": "{name}에서 온 항",
    "new {name}": "새 {name}",
    "masked {name}": "마스킹된 {name}",
    "the result of {layer}": "{layer}의 결과",
    "an array of shape {shape}": "모양이 {shape}인 배열",
}

# The ops' formulas that have words. The page puts names in place of x, grad and the other inputs.
_FORMULAS = {
    "x, as dtype": "x, dtype 형식으로 변환",
    "grad, for each term": "각 항에 grad",
    "x, repeated": "x의 반복",
    "Σ grad, over the repeats": "반복된 축에 대한 Σ grad",
    "x, in a new shape": "모양을 바꾼 x",
    "grad, in the shape of x": "x의 모양으로 바꾼 grad",
    "its own slice of grad": "grad에서 해당하는 구간",
    "its own row of grad": "grad에서 해당하는 행",
    "grad at key, 0 elsewhere": "key 위치는 grad, 나머지는 0",
    "part at key, 0 elsewhere": "key 위치는 part, 나머지는 0",
    "[a > b], ½ at a tie": "[a > b], 같으면 ½",
    "[b > a], ½ at a tie": "[b > a], 같으면 ½",
    "[a < b], ½ at a tie": "[a < b], 같으면 ½",
    "[b < a], ½ at a tie": "[b < a], 같으면 ½",
    "a if condition, else b": "condition 값이 참이면 a, 아니면 b",
    "[not condition]": "[condition 값이 거짓]",
    "grad, shared by the largest": "최댓값끼리 나누어 갖는 grad",
    "grad, added up at the indices": "인덱스 위치에 누적한 grad",
    "part, added up at the indices": "인덱스 위치에 누적한 part",
    "x, with part at the positions": "positions 자리에 part 값을 넣은 x",
    "grad, with 0 at the positions": "positions 자리에 0을 넣은 grad",
    "the edited x": "수정된 x",
    "a and b": "a 그리고 b",
    "a or b": "a 또는 b",
    "not x": "x의 부정",
    "[not is_padding]": "[is_padding 값이 거짓]",
    "the nearest whole number": "가장 가까운 정수",
    "the position of the extreme": "최댓값 또는 최솟값의 위치",
    "the positions, in sorted order": "정렬한 순서대로의 위치",
    "the normal distribution function": "표준 정규 분포의 누적 분포 함수",
    "the parts, end to end": "부분들을 이어 붙인 것",
    "the parts, on a new axis": "부분들을 새 축으로 쌓은 것",
    "x[indices]": "x[인덱스]",
    "grad[indices]": "grad[인덱스]",
}

# The maths, written out
_EQUATIONS = {
    "For {t} = {steps}:": "{t} = {steps}일 때:",
    "The equations also differ for {t} = {steps}. Pass step= to see one step.": (
        "{t} = {steps}일 때도 식이 다릅니다. 한 시점의 식을 보려면 step= 인자를 지정하세요."
    ),
    "In the padding after its end, a sequence keeps its state.": (
        "시퀀스가 끝난 뒤의 패딩에서는 상태가 그대로 유지됩니다."
    ),
    "Step {step}, for sequence {sequence} of {count}:": "시점 {step}, 시퀀스 {count}개 중 {sequence}번째:",
    "Step {step}:": "시점 {step}:",
    "With the numbers:": "숫자를 대입하면:",
    "The weights: {list}.": "가중치: {list}.",
    "Computed outside this step: {list}.": "이 시점 밖에서 계산한 값: {list}.",
    "Written for whole tensors, with their axes as in the code: {list}.": (
        "코드와 같은 축을 가진 텐서 전체에 대해 쓴 식: {list}."
    ),
    "Computed from an initial or detached state: {list}.": "초기 상태 또는 detach한 상태에서 계산한 값: {list}.",
}

_DERIVATION = {
    "The forward pass gives:": "순전파의 결과는 다음과 같습니다.",
    "{letter} stands for {name}.": "{letter} 기호는 {name}의 줄임 표기입니다.",
    "The states of {layer}": "{layer}의 상태",
    "{w} is large, so only the norm of each share is shown.": "{w}의 크기가 커서 각 기여분의 노름만 표시합니다.",
    "An immediate derivative, such as {example}, holds this layer's other states fixed.": (
        "{example} 같은 직접 미분은 이 층의 다른 상태를 고정하고 구합니다."
    ),
    "This sequence is padded. A padded step only passes the state and its gradient on, so it is not shown.": (
        "이 시퀀스에는 패딩이 있습니다. 패딩된 시점은 상태와 기울기를 그대로 전달할 뿐이므로 생략합니다."
    ),
    "The gradient enters at step {last}. The other steps get theirs by the chain rule:": (
        "기울기는 시점 {last}에서 들어옵니다. 다른 시점의 기울기는 연쇄 법칙으로 구합니다:"
    ),
    "Backpropagation through time for {w}": "시간에 따른 역전파(BPTT): {w}의 기울기",
    "Backward through time": "시간을 거슬러 가는 역전파",
    "Each step's share": "시점별 기여분",
    "The same sum, with products of Jacobians": "같은 합을 야코비안의 곱으로 나타내기",
    "The cell path": "셀 상태의 경로",
    "The total": "전체 기울기",
    "With numbers:": "숫자를 대입하면:",
    "Step by step:": "시점별로 계산하면:",
    "Add the terms:": "각 항을 더하면:",
    "Start at step {last}:": "시점 {last}에서 시작합니다:",
    "Start at step {last}. The gradient of a state is a row vector:": (
        "시점 {last}에서 시작합니다. 상태의 기울기는 행벡터로 씁니다:"
    ),
    "Steps {first} to {last} are not shown.": "시점 {first}부터 {last}까지는 생략합니다.",
    "The gradient of {h} comes from the loss at step {t}, and from the next step:": (
        "{h}의 기울기는 시점 {t}의 손실과 다음 시점에서 옵니다:"
    ),
    "{direct} is the gradient that reaches {h} without passing a later state of this layer. The total derivative "
    "{total} adds what comes back from those states:": (
        "{direct} 항은 이 층의 이후 상태를 거치지 않고 {h}에 도달하는 기울기입니다. 전미분 {total}에는 이후 상태에서 "
        "돌아오는 기울기가 더해집니다:"
    ),
    "The immediate derivative {immediate} holds all other states fixed, so it counts only how {w} enters step {k}. "
    "The total derivative {total} would also count the paths through earlier states.": (
        "직접 미분 {immediate}에서는 다른 상태를 모두 상수로 보므로, 시점 {k}에 대한 {w}의 직접적인 영향만 계산합니다. "
        "전미분 {total}에는 이전 상태를 거치는 경로도 포함됩니다."
    ),
    "Put the recursion into the sum. Each path from a later step back to step {k} gives a term:": (
        "점화식을 합에 대입합니다. 이후 시점에서 시점 {k}까지 거슬러 가는 경로마다 항이 하나씩 생깁니다:"
    ),
    "From one cell state to the next, the factor is the forget gate:": (
        "한 셀 상태에서 다음 셀 상태로 갈 때 곱해지는 인수는 망각 게이트입니다:"
    ),
    "So this path from {last} back to {first} multiplies the gradient by:": (
        "따라서 {last}에서 {first}까지 거슬러 가는 이 경로에서는 기울기에 다음 값이 곱해집니다:"
    ),
    "Each share is written in the shape of {w}:": "각 기여분은 {w}의 모양으로 씁니다:",
    "The states are large, so only norms are shown: the spectral norm for a Jacobian. The norm of a product is not "
    "the product of the norms.": (
        "상태의 차원이 커서 노름만 표시하며, 야코비안에는 스펙트럼 노름을 씁니다. 곱의 노름은 노름의 곱과 일반적으로 "
        "다릅니다."
    ),
    "The terms add up, but their norms do not:": "항의 합은 전체와 같지만, 노름의 합은 그렇지 않습니다:",
    "A state here reads many earlier states, or other sequences of the batch. So its gradient has no short "
    "recursion, and only the results are shown.": (
        "여기서는 상태가 여러 이전 상태나 배치의 다른 시퀀스에 의존합니다. 기울기를 간단한 점화식으로 쓸 수 없으므로 "
        "결과만 표시합니다."
    ),
    "No state depends on {w}, so its gradient does not go back through time.": (
        "{w}에 의존하는 상태가 없으므로, 그 기울기는 시간을 거슬러 전파되지 않습니다."
    ),
    "The states below are those of {layer}.": "아래는 {layer}의 상태입니다.",
    "The steps are those of sequence {number} of {count}. The loss and the total are over all sequences.": (
        "시점별 값은 시퀀스 {count}개 중 {number}번째의 것입니다. 손실과 전체 기울기는 모든 시퀀스에 대한 값입니다."
    ),
    "detach() stops the gradient where a state enters step {step}. At each such cut, the factor counts as 0.": (
        "상태가 시점 {step}에 들어오는 곳에서 detach()가 기울기를 끊습니다. 끊긴 곳의 인수는 0으로 봅니다."
    ),
    "{rest} is the share of its uses outside the steps.": "{rest} 항은 시점 밖에서 사용된 곳의 기여분입니다.",
    "{rest} is the sum of the shares of all other layers and sequences.": (
        "{rest} 항은 다른 모든 층과 시퀀스의 기여분을 더한 값입니다."
    ),
    "{rest} is the sum of the shares of all other sequences.": "{rest} 항은 다른 모든 시퀀스의 기여분을 더한 값입니다.",
    "{use} is the share of its use at step {t}, over all sequences:": (
        "{use} 항은 시점 {t}에서 사용된 곳의 기여분을 모든 시퀀스에 대해 더한 값입니다:"
    ),
    "{w} also reaches the loss without passing a state, as in an output layer or a penalty. That adds:": (
        "{w}에서 손실로 가는 경로 중에는 출력층이나 벌점 항처럼 상태를 거치지 않는 것도 있습니다. 그 기여분은 다음과 "
        "같습니다:"
    ),
}

KOREAN = {
    **GATES,
    **CAPTIONS,
    **NOTES,
    **_LEGEND,
    **_VERDICT,
    **_TABLE,
    **_CONTROLS,
    **_PANEL,
    **_TENSORS,
    **_FORMULAS,
    **_EQUATIONS,
    **_DERIVATION,
}
