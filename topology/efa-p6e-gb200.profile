# Amazon EC2 P6e-GB200, some of whose NICs have no GPU beside them. efa-p6.profile has the rest.
weft-profile 2
provider efa
machine p6e-gb200.*

distant-nics skip
