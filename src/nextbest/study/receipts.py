"""Idempotency keys, which are stored with the change that they stand for."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from nextbest.history.events import Receipt
from nextbest.space.scalars import shown
from nextbest.study.session import Session
from nextbest.support.errors import InvalidInput


def once(session: Session, key: str, change: Callable[[], Any], request: str) -> Any:
    """What `change()` answered the first time that `key` was given."""
    if not (isinstance(key, str) and key and isinstance(request, str)):
        raise InvalidInput(f"The key and the request must be text, not {shown(key)} and {shown(request)}.")
    digest = hashlib.sha256(request.encode(errors="surrogatepass")).hexdigest()
    with session.transaction() as ledger:
        if key not in ledger.receipts:
            session.record(Receipt(key, digest, _copied(change())))
        receipt = ledger.receipts[key]
    if receipt.request != digest:
        raise InvalidInput(f"The idempotency key {shown(key)} was used for another request. Use a new one.")
    return _copied(receipt.answer)


def _copied(answer: Any) -> Any:
    """The answer as it comes back from a storage."""
    try:
        return json.loads(json.dumps(answer, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The change must return plain JSON data, so it was not made: {error}.") from error
