"""The client side of MLboard: pushing runs to it, pulling them from it, and starting one."""
