"""ACH by Nacha files.

A payment's request becomes an entry (`provider`). At its window's cutoff the entries become a file
(`filing`), which goes to the bank once (`dispatch`). The bank's answers are read (`inbox`),
matched (`replies`) and passed on to the payments (`tidings`). After a restore, `witness` recovers
the files that were forgotten.
"""
