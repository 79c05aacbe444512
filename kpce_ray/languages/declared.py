"""Each language's noun phrases. A wrong broader concept does harm, so only a language with `doubtful` words has any.

The words are model-written. English and Chinese have their heads last, and keep their words in their own classes.
"""

from kpce_ray.languages.codes import CHINESE, ENGLISH, UNKNOWN
from kpce_ray.languages.syntax import Syntax

_DE = "e[mnrs]?"
_RU = "(?:[ыио]й|[ая]я|[ое]е|[ыи]е|[ое]го|[ое]му|[ыи]ми?|ую|юю|[ыи]х|[ое]м|ей)"
_RU_N = "[бвгджзкмнпрстчшщь]н"
_AR = "(?:ة|ا|ون|ين|ات)?"

SYNTAX = {
    "de": Syntax(
        "middle",
        links="de[mnrs] die das ein(?:e[mnrs]?)? von vom für im? in aus mit zu[mr]? a[mn] auf bei über gegen ohne nach",
        leading=rf"""(?-i:(?:\S*-)?[\p{{Ll}}\d][^\s-]*|\S+-) \S+(?:sch|lich|ig|al|iv|är|isiert){_DE}(?=_)
            \S+er(?=_(?-i:\p{{Lu}})\S*[^s\s]$)
            (?:Schweiz|Wien|Berlin|Köln|Münche?n|\S+(?:burg|heim|dorf|furt|tirol))er""",
        agreement=_DE,
        cancelling=f"""(?:falsch|gefälscht|unecht|angeblich|mutmaßlich|vermeintlich|selbsternannt|imaginär){_DE}
            (?:geplant|projektiert|vorgeschlagen|(?:zu)?künftig|möglich|poten[tz]iell|hypothetisch){_DE}""",
        participles=f"(?:geplant|projektiert|vorgeschlagen){_DE}",
        doubtful=f"(?:ehemalig|früher|einstig|fiktiv|mythisch|legendär|künstlich|virtuell|stellvertretend){_DE}",
        fixed=r"""schwarze\S?_L[oö]ch\S* rote\S?_(?:Panda|Riese|Zwerg|Liste)\S* trojanische\S?_Pferd\S*
            (?:weiße|braune)\S?_Zwerg\S* juristische\S?_Person\S* soziale\S?_Netzwerk\S* neuronale\S?_Netz\S*
            dunkle\S?_Materie große\S?_Preis\S* olympische\S?_Spiele\S* chemische\S?_Verbindung\S*""",
        unchanging=r"""\S*(?<!sol|kandi|man)daten \S*schulden \S*(?:streit|sicherheits)kräfte\S* \S*kosten
            \S*ferien \S*eltern \S*leute \S*festspiele\S* \S*finanzen \S*stollen Boxen Ringen Fechten Reiten Rudern
            Turnen Masern Pocken Röteln Alpen Tropen Polen? Olympische\S?_\S*spiele\S*""",
        empty="""art form typ sorte variante teil name begriff bezeichnung sammelbezeichnung sammelbegriff oberbegriff
            mitglied beispiel klasse kategorie reihe ergebnis""",
        ranks="art unterart gattung rasse genre beruf",
        declines=True,
    ),
    "es": Syntax(
        "first",
        links="del? al? en con para por sin sobre entre contra desde el las? los una? [yeou] que cuy[oa]s?",
        leading="""gran(?:des)? buen(?:os|as?)? j[oó]ven(?:es)? primer(?:os|as?)? principal(?:es)?
            célebres? importantes? posibles? ex
            (?:antigu|viej|nuev|pequeñ|famos|destacad|reconocid|conocid|larg|cort|alt|fals|presunt|supuest|futur)[oa]s?""",
        unsure="""(?:cort|larg|alt|baj|futur|segund|cuart|quint|sext|séptim|octav|noven|décim|últim|únic|medi)[oa]s?
            tercer(?:os|as?)? mal(?:os|as?)? (?:mayor|menor|mejor|popular)(?:es)? (?:excelente|breve|enorme|notable)s?
            (?:ilustre|prominente|influyente|eminente)s? (?:prestigios|exitos|prolífic|hermos|polémic)[oa]s?""",
        cancelling="""(?:fals|falsificad|presunt|supuest|autoproclamad|propuest|planead|futur)[oa]s?
            (?:hipotétic|imaginari)[oa]s? posibles?""",
        agents="por como para",
        participles="(?:falsificad|propuest|planead)[oa]s?",
        doubtful="""(?:antigu|fictici|mític|mitológic|legendari|sintétic|honorari|proyectad|planificad|cancelad)[oa]s?
            ex artificial(?:es)? virtual(?:es)? de_juguete de_ficción de_imitación""",
        fixed=r"""(?:le[oó]n|lobo|elefante)\S*_marinos? (?:estrella|caballito|erizo|pepino)s?_de_mar agujeros?_negros?
            motor\S*_de_búsqueda fútbol_(?:americano|sala) tenis_de_mesa ciencia_ficción virus_informáticos?
            cuerpos?_\S+ partidos?_políticos? sellos?_\S+ cadenas?_\S+ casas?_\S+ bandas?_sonoras? red(?:es)?_\S+
            gran(?:des)?_premios? enanas?_\S+ piezas?_\S+ rat[oó]n(?:es)?_de_\S+ cursos?_de_agua cabezas?_\S+
            juegos?_olímpicos? sistemas?_operativos? fuerzas?_\S+ figuras?_\S+ cajas?_de_ahorros""",
        unchanging="""gafas tijeras vacaciones bolos afueras víveres celos paperas matemáticas
            finanzas juegos_(?:olímpicos|paralímpicos|panamericanos) fuerzas_armadas derechos_humanos bellas_artes
            dibujos_animados aguas_termales""",
        empty="tipo forma clase variedad subtipo categoría parte nombre término miembro ejemplo conjunto un[oa]",
        ranks="especie subespecie género subgénero raza profesión",
        plurals="s> es> ces>z ones>ón anes>án enes>én ines>ín eses>és",
    ),
    "fr": Syntax(
        "first",
        links=r"""d[eu] des [dl]['’]\S* à aux? en pour par avec sans sur sous dans contre l[ea] les une?
            et ou qui que dont""",
        leading="""(?:grand|petit|haut|étroit|lourd|violent|principal|important)e?s? (?:ancien|bon)(?:ne)?s?
            (?:futur|prétendu|présumé|supposé)e?s? (?:jeune|célèbre|vaste|large)s? br(?:ef|ève)s?
            gros(?:ses?)? vieux vieil(?:les?)? beaux? bel(?:les?)? nouveaux? nouvel(?:les?)? courte?s?
            long(?:ue)?s? premi(?:er|ère)s? faux fausses? soi-disant""",
        unsure=r"""nouvelles? bonnes? premières? (?:second|meilleur|mauvais|excellent|éminent|joli|moyen(?:ne)?)e?s?
            \S+ièmes? derni(?:er|ère)s? (?:double|simple|unique|immense|illustre)s? fameu(?:x|ses?)""",
        cancelling="""faux fausses? soi-disant hypothétiques? factices?
            (?:contrefait|prétendu|présumé|supposé|autoproclamé|proposé|projeté|futur)e?s?""",
        agents="par comme pour aux? à",
        participles="(?:contrefait|proposé|projeté)e?s?",
        doubtful="""ancien(?:ne)?s? ex ficti(?:f|ve)s? (?:mythique|mythologique|légendaire|imaginaire|synthétique)s?
            (?:artificiel|virtuel)(?:le)?s? honoraires? annulée?s? de_fiction en_peluche en_projet""",
        fixed=r"""pommes?_de_terre chemins?_de_fer (?:lion|étoile|éléphant)s?_de_mer trous?_noirs? moteurs?_de_recherche
            football_américain tennis_de_table bandes?_dessinées? (?:court|long)s?_métrages? maisons?_d.édition
            partis?_politiques? cours_d.eau chaînes?_\S+ virus_informatiques? personnes?_morales? pièces?_\S+
            grands?_prix bandes?_\S+ maisons?_de_\S+ corps_\S+ réseaux?_\S+ naines?_\S+ boîtes?_de_nuit plans?_d.eau
            jeux_olympiques chefs?_\S+ forces?_\S+ hôtels?_(?:de_ville|particuliers?)
            châteaux?_d.eau metteu\S+_en_scène""",
        unchanging="""échecs lunettes vacances ciseaux toilettes menottes oreillons mathématiques
            archives finances thermes arènes beaux-arts jeux_(?:olympiques|paralympiques) forces_armées
            droits_de_l.homme""",
        empty="type forme sorte genre variété classe catégorie partie nom terme membre exemple ensemble résultat une?",
        ranks="espèce sous-espèce genre sous-genre race métier profession",
        plurals="s> x> aux>al aux>ail",
    ),
    "pt": Syntax(
        "first",
        links="de [dn]?[oa]s? em com para por pel[oa]s? sem sobre entre contra às? aos? uma? e ou que cuj[oa]s?",
        leading="""grandes? bo(?:m|ns|as?) jove(?:m|ns) principa(?:l|is) célebres? importantes? possíve(?:l|is)
            (?:antig|velh|nov|pequen|famos|conhecid|primeir|long|alt|fals|supost|pretens|alegad|futur)[oa]s?""",
        unsure="""(?:long|curt|alt|baix|futur|segund|terceir|quart|quint|sext|sétim|oitav|non|décim|últim|únic)[oa]s?
            (?:maior|menor|melhor|popular)(?:es)? (?:excelente|breve|enorme|ilustre|proeminente|influente)s?
            (?:renomad|bel|médi)[oa]s?""",
        cancelling="""(?:fals|falsificad|supost|pretens|alegad|autoproclamad|propost|planead|futur)[oa]s?
            (?:hipotétic|imaginári)[oa]s? possíve(?:l|is)""",
        agents="por pel[oa]s? como para",
        participles="(?:falsificad|propost|planead)[oa]s?",
        doubtful="""(?:antig|fictíci|mític|mitológic|lendári|sintétic|honorári|projetad|planejad|cancelad)[oa]s? ex
            (?:artificia|virtua)(?:l|is) de_brinquedo de_ficção""",
        fixed=r"""buracos?_negros? motor(?:es)?_de_busca futebol_americano t[êé]nis_de_mesa ficção_científica
            bandas?_(?:desenhada|sonora)s? corpos?_\S+ partidos?_políticos? vírus_de_computador cadeias?_\S+ casas?_\S+
            trilhas?_sonoras? redes?_\S+ grandes?_pr[éê]mios? anãs?_\S+ peças?_\S+ cursos?_d[e'’]\S* selos?_\S+
            jogos_olímpicos forças?_\S+""",
        unchanging="""óculos férias algemas costas finanças termas jogos_(?:olímpicos|paralímpicos)
            forças_armadas direitos_humanos belas-artes""",
        empty="tipo forma classe variedade subtipo categoria parte nome termo membro exemplo conjunto resultado uma?",
        ranks="espécie subespécie género gênero subgênero raça profissão",
        plurals="s> es> ns>m ões>ão ães>ão ais>al éis>el eis>el óis>ol uis>ul is>il eses>ês",
    ),
    "ru": Syntax(
        "middle",
        links="во? на из для со? по от при без под над об? к у за",
        # Nouns share most endings of adjectives, so those count only after a suffix that makes adjectives.
        leading=rf"""(?!(?:животн|насеком|ископаем){_RU}_)\S+(?:ый|[ая]я|ое|ые|ого|ому|ыми?|ую|юю|ых)(?:ся)? и или
            (?!(?:млекопитающ|служащ|управляющ){_RU}_)\S+(?:[кгхжшчщ]|[хй]н|{_RU_N})(?:ий|ие|его|ее|ими?|их)(?:ся)?
            \S+(?:[сц]к|{_RU_N}|[ое]в|ьш)ой (?:жил|прост|густ|мал|сух|голуб|золот|двойн|\S+ян)ой
            \S+чь(?:и[хм]и?|ей?|[яю]) \S+(?:ющ|ящ|вш)ей \S+(?:[сц]к|[нь]н)ом
            трет(?:ий|ь(?:и[хм]?|е[йм]?|его|[яю])) \d+-[а-я]{{1,3}}""",
        agreement=_RU,
        cancelling=f"""(?:поддельн|фальшив|ложн|мним|предполагаем|самопровозглаш[её]нн|планируем|проектируем|будущ){_RU}
            (?:запланированн|возможн|потенциальн|гипотетическ|воображаем|несостоявш|нереализованн){_RU}(?:ся)?""",
        doubtful=f"(?:бывш|вымышленн|мифическ|мифологическ|легендарн|игрушечн|искусственн|виртуальн|поч[её]тн){_RU}",
        fixed=rf"""морск{_RU}_(?:л[её]в|льв|зв[её]зд|кон[её]?к|свин|еж|ёж|котик)\S* ч[её]рн{_RU}_дыр\S*
            ценн{_RU}_бумаг\S* железн{_RU}_дорог\S* юридическ{_RU}_лиц\S*
            насел[её]нн{_RU}_пункт\S* компьютерн{_RU}_(?:вирус|мыш)\S* \S+_(?:сет[ьи]|сетью|карлик\S*)
            (?:небесн|геометрическ){_RU}_тел\S* вооруж[её]нн{_RU}_сил\S* олимпийск{_RU}_игр\S*
            (?:летуч{_RU}_мыш|божь\S+_коровк|подводн{_RU}_лодк|торгов{_RU}_(?:марк|дом)|издательск{_RU}_дом)\S*""",
        unchanging=r"""(?:час|вес|выбор|переговор|шахмат|нард|счёт|бус|дебат|финанс|джинс)(?:ы|ов|ами|ах)
            (?:очк|дух)(?:и|ов|ами|ах) суд(?:а|ами|ах) (?:мета)?данны(?:е|х|ми) (?:шашк|деньг|сливк|сутк)(?:и|ами|ах)
            ворот(?:а|ами|ах) войск(?:а|ами|ах)? ножниц\S* вооруж[её]нны\S+_сил\S* (?:пара|о)лимпийски\S+_игр\S*""",
        empty="вид тип род форма разновидность класс категория часть название термин член пример совокупность один",
        ranks="вид подвид род порода сорт жанр профессия",
        declines=True,
    ),
    "ar": Syntax(
        "first",
        links=r"من في على إلى عن مع بين أو ذات ذو و لل\S+ بال\S+ وال\S+",
        cancelling=f"(?:ال)?(?:مزيف|مزور|زائف|مزعوم|مفترض|مقترح|محتمل|مزمع){_AR}",
        agents="من",
        participles=f"(?:ال)?مقترح{_AR}",
        doubtful=f"(?:ال)?(?:سابق|خيالي|وهمي|أسطوري|اصطناعي|افتراضي|فخري|مقلد){_AR}",
        fixed=r"(?:أسد|نجم|فرس|قنفذ|خيار)_(?:ال)?(?:بحر|نهر) محرك_(?:ال)?بحث \S*ثقب_\S*أسود كرة_\S+ \S*رجل_أعمال",
        empty="نوع شكل صنف ضرب فئة جزء اسم مصطلح عضو أحد إحدى واحد مثال عبارة شبه",
        ranks="نوع جنس سلالة مهنة",
        declines=True,
    ),
    "ja": Syntax(
        "last",
        cancelling="偽造? 贋 ニセ 模造 疑似 擬似 自称 計画中 計画上 未成 仮説上",
        doubtful="架空 伝説上 玩具 おもちゃ 人工 人造 仮想 名誉 ^元 ^旧 ^前 副$ 準$",
        empty="種 一種 種類 形態 一部 部分 名称 総称 通称 略称 用語 一つ ひとつ 一員 こと もの 人",
        ranks="種 亜種 属 品種 ジャンル 職業",
    ),
    "it": Syntax(
        "first",
        links=r"di d['’]\S* (?:de|a|da|ne|su)(?:l|ll[aeo]|ll['’]\S*|i|gli) da a in su con per tra ed? o che",
        leading="grand?[ei]? giovan[ei] (?:piccol|antic|vecchi|nuov|famos|prim|fals|presunt)(?:[oaie]|h[ie]) ex",
        unsure="(?:second|terz|quart|quint|sest|settim|ottav|non|decim|ultim|not|lung|cort|alt|ottim)[oaie] celebr[ei]",
        doubtful="""(?:fals|presunt|immaginari|fittizi|leggendari|mitologic|progettat)[oaie] ex
            (?:artificial|virtual)[ei]""",
        fixed=r"""cas[ae]_\S+ colonn[ae]_\S+ buc(?:o|hi)_ner[oi] (?:stell|leon|cavallucc|elefant)\S+_marin\S+
            motor[ei]_di_ricerca cors[oi]_d.acqua caten[ae]_\S+ partit[oi]_politic\S+ etichett[ae]_\S+ ret[ei]_\S+
            gran_premi\S* nan[ae]_\S+ corp[oi]_\S+ forz[ae]_\S+ carton[ei]_animat[oi] giochi_olimpici""",
        plurals="i>o i>e i>io i>ie e>a chi>co che>ca ghi>go ghe>ga isti>ista eti>eta emi>ema ammi>amma",
        unchanging=r"\S*(?:tesi|lisi|osi) oasi scacchi occhiali forbici terme giochi_olimpici forze_armate",
    ),
    "ca": Syntax(
        "first",
        r"de dels? d['’]\S* a als? en amb per i",
        "grans? (?:antic|antiga|petita?)",
        "(?:primer|segon|tercer|quart|darrer|últim|bon|vell)a? nou nova jove important famós famosa",
        doubtful=r"fals(?:a|os|es)? antig\S+ antics? ex fict[ií]ci\S* (?:presumpt|imaginari|artificial)\S*",
        plurals="s> es>a",
        unchanging="fons",
    ),
    "gl": Syntax(
        "first",
        "de d[oa]s? en con para por e",
        "gran(?:des?)? (?:antig|pequen)[oa]s?",
        "(?:primeir|segund|terceir|cuart|últim|nov|vell|famos|curt|long)[oa]s? importantes?",
        doubtful="(?:fals|antig|fictici|presunt|imaxinari)[oa]s? ex artificia(?:l|is)",
        plurals="s> es>",
        unchanging="cores",
    ),
    "ro": Syntax(
        "first",
        "de din în cu pentru la a al ale și",
        "mare mică? fost[ăe]? vechi veche",
        "prim(?:ul|a)",
        doubtful=r"(?:fals|fost|fictiv|presupus|artificial)\S*",
    ),
    "uk": Syntax(
        "middle",
        "[вуз] на із для від",
        r"\S+(?:ий|[сцз]ьк(?:[аеі]|ою|им)|[бвгджзкмнпрстчшь]н[аеі]) [ій] та",
        agreement="ий [аеі] ою им",
        doubtful=r"(?:колишн|фальшив|підроблен|вигадан|міфічн|штучн|запланован|ймовірн)\S*",
        declines=True,
    ),
    "nl": Syntax(
        "last",
        "van in voor met uit op aan der",
        trailing="en of",
        doubtful=r"(?:voormalig|vals|vermeend|gepland|mythisch|kunstmatig|denkbeeldig)e? fictie(?:f|ve) nep",
        fixed=r"zwarte?_gat\S* \S+_dwerg\S* sociale?_netwerk\S* grote_prijs olympische_spelen",
        unchanging=r"\S*keten \S*gegevens \S*spelen mazelen",
        declines=True,
    ),
    "sv": Syntax(
        "last",
        "av i för med från på till inom",
        trailing="och eller",
        doubtful=r"(?:falsk|fiktiv|planera|påståd|konstgj|mytisk)\S* tidigare före_detta f\.d",
        fixed=r"svart\S?_hål",
        declines=True,
    ),
    **dict.fromkeys(
        ["da", "no", "nb", "nn"],
        Syntax(
            "last",
            "af av i for med fra frå på til",
            trailing="og eller",
            doubtful=r"(?:falsk|fiktiv|planlag|påst[åe]|kunstig|mytisk|forhenv)\S* tidl[ie]g[ea]re",
            fixed=r"s(?:o|va)rt\S?_h[uo]l\S*",
        ),
    ),
    "af": Syntax("last", "van in vir met uit op", trailing="en of", doubtful="voormalige vals fiktiewe beweerde"),
    "he": Syntax("first", "של עם על", doubtful=r"לשעבר (?:מזוי|בדיוני|מלאכותי|מתוכנ)\S*"),
    "fa": Syntax("first", "در از برای با به و", doubtful="سابق پیشین جعلی تقلبی خیالی تخیلی مصنوعی"),
    **dict.fromkeys(
        ["id", "ms"],
        Syntax(
            "first",
            "di dari untuk yang dengan dan",
            "sebuah seorang mantan bekas",
            doubtful="mantan bekas palsu fiksi fiktif fiksyen buatan tiruan mainan",
        ),
    ),
    # One syllable of Vietnamese is often part of a word.
    "vi": Syntax("first", "của ở tại thuộc và", "một cựu", doubtful="cựu cũ giả hư_cấu nhân_tạo", empty=r"\S+"),
    "cy": Syntax("first", "o yn ym yng ar i yr? ac?", "hen prif cyn", doubtful="cyn ffug ffuglennol artiffisial"),
    "ga": Syntax("first", "an na i sa de ar le as agus", doubtful="bréige bréagach ficseanúil saorga"),
    "ko": Syntax(
        "last", trailing="및 또는", doubtful=r"가짜 위조 모조 전직? 옛 (?:가상|허구|전설|가공)\S* 인공 장난감 자칭"
    ),
    "tr": Syntax(
        "last",
        trailing="ve veya ile için",
        doubtful="sahte eski sözde kurgusal hayal[iî] efsanevi mitolojik yapay oyuncak planlanan",
        fixed=r"kara_deli\S+",
    ),
    "hi": Syntax("last", trailing="का की के में से और", doubtful="नकली फ़?र्ज़?ी जाली पूर्व भूतपूर्व काल्पनिक कृत्रिम कथित"),
    "fi": Syntax("last", trailing="ja tai", doubtful=r"(?:enti|väärenne|kuvitteelli|fiktiivi|keinotekoi|suunnitel)\S+"),
    "hu": Syntax(
        "last", trailing="és vagy", doubtful="volt egykori korábbi hamis kitalált fiktív mesterséges tervezett"
    ),
    **dict.fromkeys("az bn et eu gu kk kn ml mr ne pa ta te ur uz".split(), Syntax("last")),
}
BY_SCRIPT = ENGLISH, CHINESE, UNKNOWN
"""A concept in one of these, or with no language, is taken as English or Chinese by its script."""


def own_rules(language: str | None) -> str | None:
    """The language, unless its concepts go by their script."""
    return None if language in BY_SCRIPT else language
