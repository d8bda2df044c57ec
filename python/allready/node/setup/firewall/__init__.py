"""Opening ports to peers in whichever firewall is active, and closing the rendezvous to everyone else.

An accept in one netfilter table does not override a drop in another, so the openings go into the active
firewall. A drop anywhere is final, so the guard on the rendezvous ports is a table of our own.
"""
