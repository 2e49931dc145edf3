"""Networks, the model folder and the choice of device."""
