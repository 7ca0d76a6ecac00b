"""From attacks to findings with intervals, and the policy's verdict on them."""
