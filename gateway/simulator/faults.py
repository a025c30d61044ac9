"""The ways in which the simulator can be told to misbehave."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]


class Faults(BaseModel):
    """The faults to inject.

    A share is the chance, from 0 to 1, for each request that the fault can strike.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    declines: Share = Field(0, description="Confirms declined for insufficient funds.")
    latency_ms: int = Field(0, ge=0, le=600_000, description="Delay between acting and replying.")
    lost_replies: Share = Field(0, description="POSTs that are carried out, but cut off.")
    errors_before: Share = Field(0, description="POSTs answered 500 with nothing done.")
    errors_after: Share = Field(0, description="POSTs answered 500 after acting, a charge too.")
    dependency_errors: Share = Field(
        0, description="Stripe's POSTs answered 424 with nothing done."
    )
    throttles: Share = Field(0, description="Requests answered 429.")
    forgotten_keys: Share = Field(0, description="Stripe's keys dropped at once.")
    requests_per_second: int = Field(0, ge=0, description="Limit per endpoint; 0 is none.")
    pending_seconds: int = Field(0, ge=0, description="How long charges stay `processing`.")
    acknowledgement_delay_seconds: int = Field(0, ge=0, description="How late the rails answer.")
    key_revoked: bool = Field(False, description="Every request is answered 401.")
    account_disabled: bool = Field(False, description="Reads work, and no money can be moved.")
    card_numbers_refused: bool = Field(False, description="As on most accounts at Stripe.")
    core_down: bool = Field(False, description="Every call to the core is answered 503.")
    seed: int = Field(0, description="Seeds the draws.")
