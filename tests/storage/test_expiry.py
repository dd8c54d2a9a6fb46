from apiserver.storage.expiry import Expiries
from tests.support.waiting import eventually


async def test_many_keys_take_one_timer_and_expire_in_order(clock):
    expired = []
    expiries = Expiries(clock, expired.append)
    for seconds in (500, 400, 300, 200):
        for number in range(2000):
            expiries.set(f"{number:04}", seconds)
    expiries.set("late", 1000)
    expiries.set("early", 100)
    expiries.discard("0000")
    assert len(clock.timers) == 1
    clock.advance(600)
    await eventually(lambda: len(expired) == 2000)
    assert expired == ["early", *(f"{number:04}" for number in range(1, 2000))]
    expiries.close()
    assert not clock.timers
