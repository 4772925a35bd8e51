"""The keys that the config may give one point. points.py says how they turn a raw value into a reading."""

from typing import Literal, Self

from pydantic import Field, model_validator

from edge_agent.core.schema import Strict

Order = Literal["big", "little"]
RegisterType = Literal["int16", "uint16", "int32", "uint32", "float32", "int64", "uint64", "float64"]


class PointSettings(Strict):
    """A text in place of the table is the address."""

    address: str = Field(
        description="`TYPE,INSTANCE` for BACnet, or `TABLE,NUMBER` for Modbus, where numbers count from 0."
    )
    unit: str | None = Field(
        None,
        description="The unit after scaling. The default is the BACnet object's unit, or the channel's for "
        "Modbus.",
    )
    ignore_device_unit: bool = Field(
        False, description="`true` for a BACnet object that states a wrong unit."
    )
    scale: float = Field(1, description="`value = raw × scale + offset`.")
    offset: float = Field(0, description="See `scale`.")
    range: tuple[float, float] | None = Field(
        None,
        description="For a share, the values at no flow and at full flow: `share = (value − low) / (high − "
        "low)`. For other channels, the possible values. A command is held within it.",
    )
    minimum: float | None = Field(
        None,
        description="The lowest value that is written for a share above 0, such as a drive's 25 Hz. Set "
        "the zone's `min_ventilation` to match.",
    )
    type: RegisterType = Field("int16", description="Modbus: the data type of the registers.")
    word_order: Order | None = Field(None, description="Modbus: the default is the controller's.")
    byte_order: Order | None = Field(None, description="Modbus: the default is the controller's.")
    bit: int | None = Field(
        None, ge=0, le=15, description="Modbus: one bit of the register, where 0 is the lowest."
    )
    sentinels: tuple[float, ...] = Field(
        (),
        description="Raw values that mean that there is no reading, besides NaN and the ends of a 16-bit "
        "or 32-bit type.",
    )
    total: bool = Field(
        False, description="`true` for a meter's cumulative register. `passengers` is always a total."
    )
    wraps_at: int | None = Field(None, gt=1, description="The raw value at which that total wraps to 0.")
    clear: float | tuple[float, ...] | None = Field(
        None,
        description="For `inhibit`: the value or values that mean that there is no alarm. The default is 0.",
    )
    release: float | None = Field(
        None, description="Modbus: the raw value that is written on release. Each written point needs one."
    )
    enable: str | None = Field(
        None, description="Modbus: this point's own enable. The default is the controller's."
    )
    stored: bool = Field(
        False, description="`true` for a written point that the controller keeps in flash or EEPROM."
    )
    writes_a_day: int = Field(
        24,
        ge=2,
        le=10_000,
        description="The most writes to a `stored` point in any 24 hours. At the default, 100,000 writes "
        "last 11 years.",
    )

    @model_validator(mode="before")
    @classmethod
    def _address_alone(cls, given: object) -> object:
        return {"address": str(given)} if isinstance(given, str | int) else given

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.scale == 0:
            raise ValueError("scale must not be 0")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("write the lower end of range first")
        if self.minimum is not None and not (self.range and self.range[0] <= self.minimum < self.range[1]):
            raise ValueError("minimum must lie within range, as in range = [0, 50], minimum = 25")
        if "writes_a_day" in self.model_fields_set and not self.stored:
            raise ValueError("writes_a_day needs stored = true")
        return self
