"""A payment service with a ledger of its own: one line for each payment made.

    receiver.py pay         pays every time
    receiver.py pay-once    pays once for each idempotency key
    receiver.py lookup      says whether a key was paid

For drills, CRASH=before or CRASH=after kills the calling harness around the payment.
"""

import fcntl
import json
import os
import signal
import sys


def crash_if(moment: str) -> None:
    if os.environ.get("CRASH") == moment:
        os.kill(os.getppid(), signal.SIGKILL)
        sys.exit(1)


def main(mode: str) -> object:
    key = os.environ["BACKTRAIL_IDEMPOTENCY_KEY"]
    with open(os.environ.get("LEDGER", "ledger.jsonl"), "a+", encoding="utf-8") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        ledger.seek(0)
        payments = [json.loads(line) for line in ledger]
        earlier = next((payment for payment in payments if payment["key"] == key), None)
        if mode == "lookup":
            return {"happened": earlier is not None, "result": earlier}
        if mode == "pay-once" and earlier:
            return earlier
        crash_if("before")
        payment = {"refund_id": f"R-{len(payments) + 1}", "key": key, **json.load(sys.stdin)}
        print(json.dumps(payment), file=ledger, flush=True)
        os.fsync(ledger.fileno())
        crash_if("after")
        return payment


print(json.dumps(main(sys.argv[1])))
