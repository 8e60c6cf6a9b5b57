"""Words that WordNet's thesaurus never offers, in any sense: a caption gives no way to tell which one is meant.

WordNet marks some of them as slurs or obscenities in one of their senses. The others are known slurs and insults
that it leaves unmarked, or offers for people. A user's own thesaurus is not filtered.
"""

OFFENSIVE = frozenset(
    """
    aborigine arse arsehole ass asshole bastard bimbo bitch blackamoor blacky bozo bugger bullshit bunghole butch
    chink cock coolie cooly coon crap cretin cripple crippled cunt dago darkey darkie darky dick dike dyke eskimo fag
    faggot fagot fairy fatso fuck fucker fucking gipsy gook gyp gypsy harlot hillbilly homo homophile honky hussy
    idiot imbecile injun jap jigaboo kaffir kike mammy midget mongol mongoloid moron mulatto nanus negress negro
    negroid nigga nigger nigrify nip pansy papism papist piccaninny pickaninny pigmy piss pom pommy popery prick puss
    pussy pygmy queer redneck redskin retard retarded sambo sheeny shit shite sissy slattern slut sodding spastic spic
    spick squaw strumpet tit titty tranny trollop twat wanker wench wetback whore whoreson wog wop yid
    """.split()
)
# Of these, WordNet's other senses are insults, and a caption means the colour or the people.
LEFT_ALONE = frozenset(["black", "dark", "white", "yellow", "gay", "native"])
