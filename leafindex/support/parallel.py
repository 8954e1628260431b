"""Work through a stream of inputs on several threads, in order, past the bad ones."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from leafindex.errors import BadInputError

Rejected = Callable[[BadInputError], None]


def fail(error: BadInputError) -> None:
    raise error


def map_inputs[Input, Result](
    work: Callable[[Input], Result],
    inputs: Iterable[Input | BadInputError],
    threads: int,
    rejected: Rejected,
) -> Iterator[Result]:
    def attempt(one: Input | BadInputError) -> Result | BadInputError:
        try:
            return one if isinstance(one, BadInputError) else work(one)
        except BadInputError as error:
            return error

    pool = ThreadPoolExecutor(threads, "describe")
    try:
        for result in pool.map(attempt, inputs, buffersize=4 * threads):
            if isinstance(result, BadInputError):
                rejected(result)
            else:
                yield result
    finally:
        pool.shutdown(cancel_futures=True)
