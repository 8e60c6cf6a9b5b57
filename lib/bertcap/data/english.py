"""The words that carry grammar rather than content."""

DETERMINERS = frozenset("a an the this these those some any each every another my your his her its our their".split())
FUNCTION_WORDS = DETERMINERS | frozenset(
    """
    that no all both either neither few many much more most several other others such same own
    i me you he him she it we us they them who whom whose which what someone somebody something anyone anything
    everyone everything nothing himself herself itself themselves
    am is are was were be been being have has had having do does did doing can could may might must shall should
    will would and or but nor so yet as if than then because while when where whether though although not there here
    about above across after against along alongside amid among around at atop away back before behind below beneath
    beside besides between beyond by despite down during for from front in inside into like near next of off on onto
    out outside over past per through throughout till to together toward towards under underneath until up upon via
    with within without very too also just only
    one two three four five six seven eight nine ten eleven twelve
    """.split()
)
